"""Finds the expected calls that a trial didn't make as they were expected, and says why."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from functools import partial

from evald.checks.expected_calls import ExpectedCall
from evald.checks.matching import CallIndex
from evald.checks.pairing import pair
from evald.checks.values import argument_differences
from evald.formats.shapes import as_text
from evald.records.transcript import ToolCall
from evald.redact import one_line, preview

MAX_NAMES_IN_REASON = 8


@dataclass(frozen=True, slots=True)
class UnmetCall:
    """An expected call that wasn't made, or not rightly."""

    tool: str
    # Not yet text, because finding the nearest call means comparing them all.
    explain: Callable[[], str]
    # Whether it was made too often, which no further call could put right.
    is_excess: bool = False


def listed(names: Sequence[str]) -> str:
    """The first few names, and how many more there are."""
    shown = ", ".join(one_line(name, 60) for name in names[:MAX_NAMES_IN_REASON])
    more = len(names) - MAX_NAMES_IN_REASON
    return f"{shown} and {more} more" if more > 0 else shown


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")


def _label(entry: ExpectedCall) -> str:
    return f"{entry.name} with {preview(entry.arguments)}" if entry.arguments else entry.name


def _why_not_clean(name: str, calls: Sequence[ToolCall]) -> str:
    last = calls[-1]
    if last.arguments is not None and not isinstance(last.arguments, dict):
        return f"{name} was requested with arguments that aren't a JSON object: {preview(last.arguments)}"
    result = f": {one_line(as_text(last.result), 100)}" if last.result else ""
    if last.status == "error":
        return f"{name} ran and failed{result}"
    state = "" if last.status == "requested" else f" ({last.status})"
    return f"{name} was requested, did not run{state}{result}"


def _verb(entry: ExpectedCall) -> str:
    return "paused" if entry.status == "paused" else "ran cleanly"


def _why_not_paused(name: str, calls: Sequence[ToolCall]) -> str:
    if not calls:
        return f"{name} should wait for approval, but was never requested"
    if any(call.status in ("ok", "error") for call in calls):
        return f"{name} should wait for approval, but ran"
    return f"{name} should wait for approval, but is {calls[-1].status}"


def _too_few(entry: ExpectedCall, own: int, matching: int, calls: Sequence[ToolCall], taken: Container[int]) -> str:
    """`matching` calls match the entry, and `own` of them were paired with it."""
    clean = {index: call for index, call in enumerate(calls) if call.name == entry.name and call.status == entry.status}
    unclean = [call for call in calls if call.name == entry.name and call.status != entry.status]
    if not clean and entry.status == "paused":
        return _why_not_paused(entry.name, unclean)
    if not clean:
        return _why_not_clean(entry.name, unclean) if unclean else f"{entry.name} was never executed"
    would_match = [call for call in unclean if not argument_differences(entry.arguments or {}, call.arguments)]
    if entry.status == "paused":
        would_match = []
    if would_match and entry.arguments and not own:
        return _why_not_clean(_label(entry), would_match)
    if not matching:
        # The nearest call is one that serves no other entry, with the fewest differences.
        differences = {index: entry.differences(call) for index, call in clean.items()}
        nearest = min(differences, key=lambda index: (index in taken, len(differences[index])))
        return f"{entry.name}: {differences[nearest][0]}"
    reason = f"{_label(entry)} {_verb(entry)} {_times(matching)}, expected {entry.at_least + matching - own}"
    if not entry.at_most:
        reason += " or more"
    if would_match:
        reason += f" ({_why_not_clean('another call', would_match)})"
    return reason


def _too_many(entry: ExpectedCall, matching: int) -> str:
    limit = f"at most {entry.at_most}" if entry.at_most else "none"
    return f"{_label(entry)} {_verb(entry)} {_times(matching)}, expected {limit}"


def _misplaced(entry: ExpectedCall, previous: ExpectedCall, calls: Sequence[ToolCall]) -> str:
    actual = listed([call.name for call in calls if call.status in ("ok", entry.status, previous.status)])
    return f"{_label(entry)} should run after {_label(previous)}, but the order was {actual}"


def _out_of_order(
    entries: Sequence[ExpectedCall], matches: Sequence[Sequence[int]], calls: Sequence[ToolCall]
) -> list[UnmetCall]:
    position = -1
    previous = entries[0]
    for entry, matching in zip(entries, matches, strict=True):
        if not entry.at_least:
            continue
        last_needed = bisect_right(matching, position) + entry.at_least - 1
        if last_needed >= len(matching):
            return [UnmetCall(entry.name, partial(_misplaced, entry, previous, calls))]
        position = matching[last_needed]
        previous = entry
    return []


def unmet_calls(entries: Sequence[ExpectedCall], calls: Sequence[ToolCall], *, ordered: bool) -> list[UnmetCall]:
    """The entries that the calls don't satisfy. One call serves one entry."""
    if not entries:
        return []
    index = CallIndex(calls)
    matches = [index.matching(entry) for entry in entries]
    entry_of_call = pair(matches, [entry.at_least for entry in entries])
    paired = Counter(entry_of_call.values())
    unmet = []
    for number, entry in enumerate(entries):
        own = paired[number]
        matching = len(matches[number])
        if own < entry.at_least:
            unmet.append(UnmetCall(entry.name, partial(_too_few, entry, own, matching, calls, entry_of_call)))
        elif entry.at_most is not None and matching > entry.at_most:
            unmet.append(UnmetCall(entry.name, partial(_too_many, entry, matching), is_excess=True))
    if ordered and not unmet:
        return _out_of_order(entries, matches, calls)
    return unmet
