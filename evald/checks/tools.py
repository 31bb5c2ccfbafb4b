"""The tool-call check. Only a clean execution satisfies an expectation."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from evald.checks.matching import CleanCalls, differences
from evald.checks.pairing import pair
from evald.checks.values import argument_differences, search
from evald.config.case import CaseConfig, ExpectedCall
from evald.formats.shapes import as_text
from evald.records.transcript import ToolCall, Transcript
from evald.records.trials import Verdict
from evald.redact import one_line, preview, sanitize_value

MAX_PROBLEMS_IN_REASON = 3
# Several problems may come to the same words, so more are worded than shown.
MAX_PROBLEMS_WORDED = 12
MAX_NAMES_IN_REASON = 8


@dataclass(frozen=True, slots=True)
class _Problem:
    tool: str
    # Not yet text, because finding the nearest call means comparing them all.
    explain: Callable[[], str]


def mark_errors(transcript: Transcript, pattern: str) -> Transcript:
    """Apply a target's `tool_error_matches`."""
    if not transcript.tool_calls:
        return transcript
    calls = [
        replace(call, status="error") if call.status == "ok" and search(pattern, as_text(call.result)) else call
        for call in transcript.tool_calls
    ]
    return replace(transcript, tool_calls=calls)


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")


def _listed(names: Sequence[str]) -> str:
    shown = ", ".join(one_line(name, 60) for name in names[:MAX_NAMES_IN_REASON])
    return shown + (f" and {len(names) - MAX_NAMES_IN_REASON} more" if len(names) > MAX_NAMES_IN_REASON else "")


def _label(entry: ExpectedCall) -> str:
    return f"{entry.name} with {preview(entry.arguments)}" if entry.arguments else entry.name


def _why_not_clean(name: str, calls: Sequence[ToolCall]) -> str:
    last = calls[-1]
    if last.arguments is not None and not isinstance(last.arguments, dict):
        return f"{name} was requested with arguments that aren't a JSON object: {preview(last.arguments)}"
    said = f": {one_line(as_text(last.result), 100)}" if last.result else ""
    if last.status == "error":
        return f"{name} ran and failed{said}"
    state = "" if last.status == "requested" else f" ({last.status})"
    return f"{name} was requested, did not run{state}{said}"


def _shortfall(entry: ExpectedCall, got: int, fitting: int, calls: Sequence[ToolCall], taken: dict[int, int]) -> str:
    """`fitting` calls suit the entry, and `got` of them are its own."""
    clean = {index: call for index, call in enumerate(calls) if call.name == entry.name and call.status == "ok"}
    unclean = [call for call in calls if call.name == entry.name and call.status != "ok"]
    if not clean:
        return _why_not_clean(entry.name, unclean) if unclean else f"{entry.name} was never executed"
    would_fit = [call for call in unclean if not argument_differences(entry.arguments or {}, call.arguments)]
    if would_fit and entry.arguments and not got:
        return _why_not_clean(_label(entry), would_fit)
    if not fitting:
        # The nearest call: one that serves no other entry, with the fewest differences.
        misses = ((index in taken, differences(entry, call)) for index, call in clean.items())
        _, nearest = min(misses, key=lambda miss: (miss[0], len(miss[1])))
        return f"{entry.name}: {nearest[0]}"
    wanted = f"{entry.at_least + fitting - got}{'' if entry.at_most else ' or more'}"
    other = f" ({_why_not_clean('another call', would_fit)})" if would_fit else ""
    return f"{_label(entry)} ran cleanly {_times(fitting)}, expected {wanted}{other}"


def _excess(entry: ExpectedCall, fitting: int) -> str:
    limit = f"at most {entry.at_most}" if entry.at_most else "none"
    return f"{_label(entry)} ran cleanly {_times(fitting)}, expected {limit}"


def _misplaced(entry: ExpectedCall, previous: ExpectedCall, calls: Sequence[ToolCall]) -> str:
    actual = _listed([call.name for call in calls if call.status == "ok"])
    return f"{_label(entry)} should run after {_label(previous)}, but the order was {actual}"


def _out_of_order(
    entries: Sequence[ExpectedCall], fits: Sequence[Sequence[int]], calls: Sequence[ToolCall]
) -> list[_Problem]:
    position, previous = -1, entries[0]
    for entry, fitting in zip(entries, fits, strict=True):
        if entry.at_least:
            last = bisect_right(fitting, position) + entry.at_least - 1
            if last >= len(fitting):
                return [_Problem(entry.name, partial(_misplaced, entry, previous, calls))]
            position, previous = fitting[last], entry
    return []


def _unmet(entries: Sequence[ExpectedCall], calls: Sequence[ToolCall], *, ordered: bool = False) -> list[_Problem]:
    if not entries:
        return []
    fits = list(map(CleanCalls(calls).fitting, entries))
    taken = pair(fits, [entry.at_least for entry in entries])
    served, problems = [0] * len(entries), []
    for index in taken.values():
        served[index] += 1
    for index, entry in enumerate(entries):
        got, fitting = served[index], len(fits[index])
        if got < entry.at_least:
            problems.append(_Problem(entry.name, partial(_shortfall, entry, got, fitting, calls, taken)))
        elif entry.at_most is not None and fitting > entry.at_most:
            problems.append(_Problem(entry.name, partial(_excess, entry, fitting)))
    return problems or (_out_of_order(entries, fits, calls) if ordered else [])


def _reason(forbidden: Sequence[str], problems: Sequence[_Problem], surplus: Sequence[str]) -> str:
    texts = [f"{_listed(forbidden)} is forbidden, and was requested"] if forbidden else []
    texts += dict.fromkeys(problem.explain() for problem in problems[:MAX_PROBLEMS_WORDED])
    texts += [f"unexpected call to {_listed(surplus)}"] if surplus else []
    more = len(texts[MAX_PROBLEMS_IN_REASON:]) + len(problems[MAX_PROBLEMS_WORDED:])
    return one_line("; ".join(texts[:MAX_PROBLEMS_IN_REASON]) + (f"; and {more} more" if more else ""), 1000)


def check_tools(case: CaseConfig, transcript: Transcript) -> Verdict:
    if (calls := transcript.tool_calls) is None:
        return Verdict("tools", None, "the reply doesn't show its tool calls, so they can't be checked")
    expected = case.expected_tool_calls or ()
    # Paired apart from `expected`, as one call may well be both the named one and the one with those arguments.
    with_arguments = [
        ExpectedCall.model_construct(name=name, arguments=arguments)
        for name, each in (case.expected_tool_call_arguments or {}).items()
        for arguments in each
    ]
    unmet, wrong_arguments = _unmet(expected, calls, ordered=case.order_matters), _unmet(with_arguments, calls)
    entries = (*expected, *with_arguments)
    named, banned = {entry.name for entry in entries}, set(case.forbidden_tool_calls)
    requested = dict.fromkeys(call.name for call in calls)
    unexpected = [name for name in requested if name in banned or (case.strict and name not in named)]
    if not (unmet or wrong_arguments or unexpected):
        return Verdict("tools", True, "the tool calls are as expected")

    executed = {call.name for call in calls if call.status == "ok"}
    forbidden = [name for name in unexpected if name in banned]
    detail = {
        "missing": list(dict.fromkeys(e.name for e in entries if e.at_least and e.name not in executed)),
        "unexpected": unexpected,
        "forbidden": forbidden,
        "unmet": list(dict.fromkeys(problem.tool for problem in unmet)),
        "wrong_arguments": list(dict.fromkeys(problem.tool for problem in wrong_arguments)),
    }
    reason = _reason(forbidden, unmet + wrong_arguments, [name for name in unexpected if name not in banned])
    return Verdict("tools", False, reason, detail=sanitize_value(detail))
