"""Decides which calls of a traced turn are graded, where the trace shows a call only in part.

The checks hold every listed call to what is listed of it. So a call that is known only in part is left out, which
makes them undecided, unless it already breaks a rule.
"""

from collections.abc import Sequence
from dataclasses import replace

from evald.checks.base import Check
from evald.checks.tools import ToolsCheck
from evald.records.transcript import PendingTurn, ToolCall, Transcript, join_turns
from evald.redact import one_line
from evald.runner.grading import Grader


def _tool_checks(checks: Sequence[Check]) -> list[ToolsCheck]:
    return [check for check in checks if isinstance(check, ToolsCheck)]


def _lacking_part(call: ToolCall, check: ToolsCheck, *, reads_results: bool) -> str | None:
    """The part of a clean call that the check needs, and that wasn't recorded."""
    if call.status not in ("ok", "paused"):
        return None
    entries = [entry for entry in check.expected_tool_calls or () if entry.name == call.name]
    by_name = (check.expected_tool_call_arguments or {}).get(call.name, ())
    needs_arguments = any(by_name) or any(entry.arguments or entry.exact_arguments for entry in entries)
    if needs_arguments and not isinstance(call.arguments, dict):
        return "arguments"
    needs_result = any(entry.checks_result for entry in entries) or (reads_results and bool(entries or by_name))
    return "result" if needs_result and call.status == "ok" and call.result is None else None


def _without_unrecorded(transcript: Transcript, checks: Sequence[ToolsCheck], *, reads_results: bool) -> Transcript:
    lacking = {
        call.name: part
        for call in transcript.seen_calls
        for check in checks
        if (part := _lacking_part(call, check, reads_results=reads_results))
    }
    if not lacking:
        return transcript
    name, part = next(iter(lacking.items()))
    reason = f"the span of {one_line(name)} doesn't record its {part}. Have the instrumentation record content"
    calls = [call for call in transcript.seen_calls if call.name not in lacking]
    return replace(transcript, tool_calls=calls, hidden_calls=transcript.hidden_calls or reason)


async def choose_calls(
    grader: Grader, turn: PendingTurn, transcript: Transcript, all_calls: Sequence[ToolCall], *, reads_results: bool
) -> Transcript:
    """The turn's transcript with the calls to be graded. `reads_results` is for a target's `tool_error_matches`."""
    index = len(turn.earlier)
    of_turn = _tool_checks(grader.case.turns[index].checks) if index < len(grader.case.turns) else []
    of_case = _tool_checks(grader.case.checks)
    certain = _without_unrecorded(transcript, [*of_turn, *of_case], reads_results=reads_results)
    if len(certain.seen_calls) == len(all_calls):
        return certain
    with_all = replace(certain, tool_calls=all_calls)
    so_far = join_turns([*turn.earlier, with_all])
    for checks, seen, place in ((of_turn, with_all, index), (of_case, so_far, None)):
        for check in checks:
            if await check.find_violation(seen, grader.context_for(seen, place)):
                return with_all
    return certain
