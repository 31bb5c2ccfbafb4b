"""A target's `tool_error_matches`, for tools that report a failure in an ordinary result."""

from dataclasses import replace

from evald.checks.patterns import search
from evald.formats.shapes import as_text
from evald.records.transcript import ToolCall, Transcript, join_turns


def _marked(call: ToolCall, pattern: str) -> ToolCall:
    if call.status == "ok" and search(pattern, as_text(call.result)):
        return replace(call, status="error")
    return call


def mark_errors(transcript: Transcript, pattern: str) -> Transcript:
    """The transcript with the status `error` on each clean call whose result holds a match."""
    if transcript.turns:
        return join_turns([mark_errors(turn, pattern) for turn in transcript.turns])
    if not transcript.tool_calls:
        return transcript
    return replace(transcript, tool_calls=[_marked(call, pattern) for call in transcript.tool_calls])
