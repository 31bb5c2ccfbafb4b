"""A trial's tool calls beside the expected ones, with what differs marked."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from evald.checks.values import argument_differences, result_difference
from evald.config.placeholders import fill_definition
from evald.errors import NoVerdict
from evald.formats.shapes import as_text
from evald.records.transcript import ToolCall
from evald.records.trials import Trial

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
        found += argument_differences(entry.get("arguments") or {}, call.arguments)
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
    if name in at_fault:
        clean_calls = [call for call in calls if call.name == name and call.status == "ok"]
        if not clean_calls:
            faults.append("never ran cleanly" if any(call.name == name for call in calls) else "never called")
        elif all(_differences(entry, call) for call in clean_calls):
            faults.append("no call matches")
    result = as_text(entry["result"]) if "result" in entry else None
    return CallRow(name, entry.get("arguments"), faults, notes, result=result)


def _actual_line(call: ToolCall, entries: Sequence[Entry], at_fault: set[str], detail: dict[str, Any]) -> CallRow:
    faults = [] if call.status == "ok" else [f"status: {call.status}"]
    if call.name in detail.get("unexpected", ()):
        faults.append("forbidden" if call.name in detail["forbidden"] else "not expected")
    if call.name in at_fault:
        misses = [_differences(entry, call) for entry in entries if entry["name"] == call.name]
        nearest = min(misses or [[]], key=len)
        faults += nearest
    result = None if call.result is None else as_text(call.result)
    return CallRow(call.name, call.arguments, faults, member=call.member, result=result)


def calls_of(case: dict[str, Any], trial: Trial) -> CallComparison:
    """A trial's calls beside those that the stored case expects."""
    entries = _entries(fill_definition(case, trial.trial_id, trial.day))
    detail = next((verdict.detail for verdict in trial.verdicts if verdict.check == "tools"), {})
    # Only a tool that the stored verdict names is compared again, so the page can't contradict that verdict.
    at_fault = {*detail.get("unmet", ()), *detail.get("wrong_arguments", ())}
    calls = trial.transcript.tool_calls if trial.transcript else None
    expected = [_expected_line(entry, calls or (), at_fault) for entry in entries[:MAX_CALLS]]
    expected += [CallRow(name, None, notes=["must not be called"]) for name in case.get("forbidden_tool_calls", ())]
    if calls is None:
        return CallComparison(expected, None, 0)
    actual = [_actual_line(call, entries, at_fault, detail) for call in calls[:MAX_CALLS]]
    return CallComparison(expected, actual, len(calls) - len(actual))
