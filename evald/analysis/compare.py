"""Compares two runs."""

import json
from collections.abc import Callable, Iterable, Sequence
from statistics import median

from sqlalchemy import Connection

from evald.alerts.differences import conditions_of
from evald.records.changes import Change, differences, general_first
from evald.records.comparisons import Measure, MeasureChange, RunComparison, ToolCallsChange
from evald.records.results import PASSED
from evald.records.runs import Run
from evald.store.pairs import ResultPair, outcomes_named, pairs_of, statuses_outside
from evald.store.runs import model_changes_between

# One case's measure has moved if it changed by this factor and by more than its noise.
MOVED_FACTOR = 1.5
SECONDS_NOISE = 0.5
TOKENS_NOISE = 50


def _measure(
    values: Iterable[tuple[str, float | None, float | None]], overall: Callable[[list[float]], float], noise: float
) -> Measure:
    all_before = []
    all_after = []
    moved = []
    for name, before, after in values:
        if before is None or after is None:
            continue
        all_before.append(before)
        all_after.append(after)
        if abs(after - before) > noise and max(before, after) >= MOVED_FACTOR * min(before, after):
            moved.append(MeasureChange(name, before, after))
    if not all_before:
        return Measure(before=None, after=None, cases=[])
    moved.sort(key=lambda change: -abs(change.after - change.before))
    return Measure(before=round(overall(all_before), 4), after=round(overall(all_after), 4), cases=moved)


def _changes(connection: Connection, a: Run, b: Run, pairs: Sequence[ResultPair]) -> list[Change]:
    # Cases that weren't edited differ alike, so one of each kind stands for the rest.
    name_by_kind = {(pair.setting, pair.edited and pair.name): pair.name for pair in pairs}
    names = dict.fromkeys(name_by_kind.values())
    before = conditions_of(connection, a, outcomes_named(connection, a, names))
    after = conditions_of(connection, b, outcomes_named(connection, b, names))
    found = []
    for name in names:
        # Retention may have taken a run since the pairs were read.
        if name in before and name in after:
            found += differences(name, before[name], after[name])
    # Replies needn't show a new model that `version_url` or a team's description did.
    if a.suite_key == b.suite_key and not any(change.what == "model" for change in found):
        found = model_changes_between(connection, a, b) + found
    if a.environment != b.environment:
        found.insert(0, Change(what="environment", before=a.environment, after=b.environment))
    return general_first(found)


def compare_runs(connection: Connection, a: Run, b: Run) -> RunComparison:
    """What differs from `a` to `b`. Cases are matched by name, and one with no verdict counts as failing."""
    rows = pairs_of(connection, a, b)
    pairs = [pair for pair in rows if pair.passed_before is not None]
    failed_before = [pair.status_row for pair in pairs if not pair.passed_before]
    seconds = ((pair.name, pair.seconds_before, pair.seconds) for pair in pairs)
    tokens = (
        (pair.name, round(pair.tokens_before), round(pair.tokens))
        for pair in pairs
        if pair.tokens_before and pair.tokens
    )
    return RunComparison(
        a=a.report(),
        b=b.report(),
        newly_failing=[pair.status_row for pair in pairs if pair.passed_before and pair.status not in PASSED],
        fixed=[each for each in failed_before if each.passed],
        still_failing=[each for each in failed_before if not each.passed],
        added=[pair.status_row for pair in rows if pair.passed_before is None],
        removed=statuses_outside(connection, a, {pair.name for pair in pairs}),
        changes=_changes(connection, a, b, pairs),
        tool_calls=[
            ToolCallsChange(pair.name, json.loads(pair.calls_before), json.loads(pair.calls))
            for pair in pairs
            if pair.calls_before != pair.calls and pair.calls_before and pair.calls
        ],
        latency=_measure(seconds, median, SECONDS_NOISE),
        tokens=_measure(tokens, sum, TOKENS_NOISE),
    )
