"""A trial's tool calls beside the expected ones, with what differs marked."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from evald.checks.tools import ToolFindings
from evald.checks.values import argument_differences, result_difference
from evald.errors import NoVerdict
from evald.formats.shapes import as_text
from evald.records.transcript import ToolCall, Transcript

MAX_CALLS = 100
# An entry of a stored case: {"name"}, and perhaps "arguments", "result" and "times".
Entry = dict[str, Any]


@dataclass(frozen=True, slots=True)
class CallRow:
    """One call that was expected or made, as a page shows it."""

    name: str
    arguments: Any
    # What is wrong with it. Empty if nothing is.
    faults: Sequence[str] = ()
    notes: Sequence[str] = ()
    member: str | None = None
    result: str | None = None


@dataclass(frozen=True, slots=True)
class CallComparison:
    """The expected calls and those that were made."""

    expected: Sequence[CallRow]
    # None if the reply doesn't show them.
    actual: Sequence[CallRow] | None
    left_out: int


def _entries(case: dict[str, Any]) -> list[Entry]:
    by_name = case.get("expected_tool_call_arguments") or {}
    # A bare name says nothing that the same name with arguments doesn't.
    named = [entry for entry in case.get("expected_tool_calls", ()) if len(entry) > 1 or entry["name"] not in by_name]
    return named + [{"name": name, "arguments": arguments} for name, each in by_name.items() for arguments in each]


def _differences(entry: Entry, call: ToolCall) -> list[str]:
    found = []
    # A slow pattern gives up, and one that had a secret taken out of it may no longer compile.
    with contextlib.suppress(NoVerdict, ValueError):
        found += argument_differences(
            entry.get("arguments") or {}, call.arguments, exact=entry.get("exact_arguments", False)
        )
        if "result" in entry and (wrong := result_difference(entry["result"], call.result)):
            found.append(wrong)
    return [str(difference) for difference in found]


def _times(times: dict[str, int]) -> str:
    least = times.get("min", 1)
    most = times.get("max")
    if most is None:
        return f"{least} or more"
    return str(least) if most == least else f"{least} to {most}"


def _expected_line(entry: Entry, calls: Sequence[ToolCall], at_fault: set[str]) -> CallRow:
    name = entry["name"]
    faults = []
    notes = []
    if entry.get("times") is not None:
        notes.append(f"times: {_times(entry['times'])}")
    status = entry.get("status", "ok")
    if status == "paused":
        notes.append("must wait for approval")
    if entry.get("exact_arguments"):
        notes.append("no other argument")
    if name in at_fault:
        clean_calls = [call for call in calls if call.name == name and call.status == status]
        if not clean_calls:
            never = "never paused" if status == "paused" else "never ran cleanly"
            faults.append(never if any(call.name == name for call in calls) else "never called")
        elif all(_differences(entry, call) for call in clean_calls):
            faults.append("no call matches")
    result = as_text(entry["result"]) if "result" in entry else None
    return CallRow(name, entry.get("arguments"), faults, notes, result=result)


def _actual_line(call: ToolCall, entries: Sequence[Entry], findings: ToolFindings) -> CallRow:
    is_expected_pause = any((entry["name"], entry.get("status")) == (call.name, call.status) for entry in entries)
    faults = [] if call.status == "ok" or is_expected_pause else [f"status: {call.status}"]
    if call.name in findings.unexpected:
        faults.append("forbidden" if call.name in findings.forbidden else "not expected")
    if call.name in _at_fault(findings):
        misses = [_differences(entry, call) for entry in entries if entry["name"] == call.name]
        nearest = min(misses or [[]], key=len)
        faults += nearest
    result = None if call.result is None else as_text(call.result)
    return CallRow(
        call.name, call.arguments, faults, ["paused"] if is_expected_pause else [], member=call.member, result=result
    )


def _forbidden_line(entry: str | Entry) -> CallRow:
    if isinstance(entry, str):
        return CallRow(entry, None, notes=["must not be called"])
    return CallRow(entry["name"], entry["arguments"], notes=["must not be called with these arguments"])


def _at_fault(findings: ToolFindings) -> set[str]:
    # Only a tool that the stored verdict names is compared again, so the page can't contradict that verdict.
    return {*findings.unmet, *findings.wrong_arguments}


def expected_rows(keys: dict[str, Any], transcript: Transcript, findings: ToolFindings) -> list[CallRow]:
    """The calls that a stored case or turn expects and forbids, with what its transcript lacks marked."""
    at_fault = _at_fault(findings)
    rows = [_expected_line(entry, transcript.seen_calls, at_fault) for entry in _entries(keys)[:MAX_CALLS]]
    return rows + [_forbidden_line(entry) for entry in keys.get("forbidden_tool_calls", ())]


def compare_calls(
    expected: Sequence[CallRow], turn: Transcript, scopes: Sequence[dict[str, Any]], findings: ToolFindings
) -> CallComparison:
    """A turn's calls beside the expected ones. `scopes` are the stored case, and its keys for that turn."""
    if turn.tool_calls is None:
        return CallComparison(expected, None, 0)
    entries = [entry for keys in scopes for entry in _entries(keys)]
    actual = [_actual_line(call, entries, findings) for call in turn.tool_calls[:MAX_CALLS]]
    return CallComparison(expected, actual, len(turn.tool_calls) - len(actual))
