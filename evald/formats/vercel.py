"""The `vercel` format: the UI message stream of Vercel's AI SDK, from version 5."""

from collections.abc import Iterator
from typing import Any

from evald.formats.calls import arguments_in, tool_result
from evald.formats.endings import stop_steps
from evald.formats.events import StreamReader
from evald.formats.native import in_order
from evald.formats.protocol import Dialogue, EventProtocol
from evald.formats.run_errors import run_failure
from evald.formats.shapes import as_text
from evald.formats.steps import End, Result, Step, Stop, Text
from evald.formats.streamed_turn import StreamedText, StreamedTurn, error_step
from evald.records.transcript import InterimText, PendingTurn, ToolCall, Transcript
from evald.transport.streams import EventStream

# They are neither text nor calls.
IGNORED_CHUNKS = (
    *("text-end", "reasoning-start", "reasoning-end", "reasoning-file", "finish-step"),
    *("source-url", "source-document", "file", "message-metadata"),
)


class _Chunks:
    """Takes the chunks of one stream."""

    def __init__(self) -> None:
        self.turn = StreamedTurn()
        self.errors: list[Step] = []
        self.stops: list[Stop] = []
        self.has_started = False
        self.is_finished = False
        self._step_start = 0

    def take(self, kind: str, chunk: dict[str, Any]) -> bool:
        """Add a chunk. Returns whether the protocol has it."""
        if kind.startswith("tool-"):
            return self._take_tool_chunk(kind, chunk)
        if kind in ("start", "start-step"):
            self.has_started = True
            self.is_finished = False
            self._step_start = len(self.turn.entries)
        elif kind == "text-start":
            # The text parts of one step are one message. A model that cites its sources sends many.
            follows_text = any(isinstance(entry, StreamedText) for entry in self.turn.entries[-1:])
            continues = follows_text and len(self.turn.entries) > self._step_start
            self.turn.start_text(as_text(chunk.get("id")), continues=continues)
        elif kind == "text-delta":
            self.turn.add_text(as_text(chunk.get("id")), chunk.get("delta"))
        elif kind == "reasoning-delta":
            self.turn.thoughts.append(as_text(chunk.get("delta")))
        elif kind == "finish":
            self.is_finished = True
            self.stops = list(stop_steps(chunk)) or self.stops
        elif kind == "error" and "errorText" in chunk:
            self.errors.append(error_step(chunk["errorText"]))
        elif kind == "abort":
            self.errors.append(run_failure(f"it was aborted. {as_text(chunk.get('reason'))}"))
        elif kind.startswith("data-") or kind == "custom":
            self.turn.add_own_event(as_text(chunk.get("kind")) or kind, chunk)
        else:
            return kind in IGNORED_CHUNKS
        return True

    def _take_tool_chunk(self, kind: str, chunk: dict[str, Any]) -> bool:
        call_id = as_text(chunk.get("toolCallId"))
        if kind in ("tool-input-start", "tool-input-available", "tool-input-error"):
            call = self.turn.start_call(call_id, chunk.get("toolName"))
            if kind != "tool-input-start":
                call.pieces = [as_text(arguments_in(chunk))]
            if kind == "tool-input-error":
                self.turn.add_result(Result(call_id, chunk.get("errorText"), "error"))
        elif kind == "tool-input-delta":
            self.turn.call(call_id).pieces.append(as_text(chunk.get("inputTextDelta")))
        elif kind == "tool-output-available":
            if not chunk.get("preliminary"):
                self.turn.add_result(tool_result(chunk, call_id, chunk.get("output")))
        elif kind == "tool-output-error":
            self.turn.add_result(Result(call_id, chunk.get("errorText"), "error"))
        elif kind == "tool-output-denied":
            self.turn.add_result(Result(call_id, None, "refused"))
        elif kind == "tool-approval-request":
            self.turn.call(call_id).status = "paused"
        else:
            # A server that answers its own request goes on to the call's output.
            return kind == "tool-approval-response"
        return True


def _tool_part(call: ToolCall) -> dict[str, Any]:
    part = {"type": f"tool-{call.name}", "toolCallId": call.id, "input": call.arguments}
    if call.status == "ok":
        return part | {"state": "output-available", "output": call.result}
    return part | {"state": "output-error", "errorText": as_text(call.result) or "The call didn't run."}


def _assistant_parts(turn: Transcript) -> list[dict[str, Any]]:
    """What a browser would send back. A call with no result would make the model's provider refuse the request."""
    answer = InterimText(turn.output, len(turn.seen_calls))
    parts: list[dict[str, Any]] = []
    for step in in_order(turn.seen_calls, [*turn.interim_texts, answer]):
        if isinstance(step, Text) and step.text:
            parts += [{"type": "step-start"}, {"type": "text", "text": step.text}]
        elif isinstance(step, ToolCall) and step.id and step.status not in ("requested", "paused"):
            parts.append(_tool_part(step))
    return parts


def _user_message(id: str, text: str) -> dict[str, Any]:
    return {"id": id, "role": "user", "parts": [{"type": "text", "text": text}]}


class VercelFormat(EventProtocol):
    """Speaks as `useChat` does. The server keeps nothing, so each request has the whole conversation."""

    blind_spots = (
        "The calls of an agent that a tool runs, and those that the server hides, leave no sign: use `traces`.",
        "Before version 6 of the AI SDK, a call that waits for approval is only a call with no result: upgrade it.",
    )

    def request(self, dialogue: Dialogue) -> dict[str, Any]:
        messages = []
        for index, earlier in enumerate(dialogue.turn.earlier):
            input_id = dialogue.input_id(index)
            messages.append(_user_message(input_id, earlier.input or ""))
            if parts := _assistant_parts(earlier):
                messages.append({"id": f"{input_id}-reply", "role": "assistant", "parts": parts})
        messages.append(_user_message(dialogue.input_id(len(dialogue.turn.earlier)), dialogue.turn.input))
        return {"id": dialogue.session_id, "trigger": "submit-message", "messages": messages}

    def stream_steps(self, stream: EventStream, turn: PendingTurn | None) -> Iterator[Step]:
        chunks = _Chunks()
        reader = StreamReader(stream)
        reader.read(chunks.take)
        # A route that writes its chunks itself may send neither `start` nor `finish`.
        is_closed = chunks.is_finished or chunks.errors or (stream.is_done and not chunks.has_started)
        yield from chunks.errors
        yield from reader.verdict_steps(missing=None if is_closed else "`finish`")
        yield from chunks.turn.steps()
        if not any(isinstance(step, End) for step in chunks.errors):
            yield from chunks.stops
