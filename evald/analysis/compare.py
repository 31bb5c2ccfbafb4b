"""What differs between two runs."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

from sqlalchemy import Connection

from evald.records.changes import differences, distinct
from evald.records.runs import Run
from evald.store.incidents import bumps_between, conditions_of
from evald.store.pairs import CaseStatusRow, ResultPair, outcomes_named, pairs_of, statuses_outside
from evald.store.timelines import PASSED

# One case's measure has moved if it changed by this factor and by more than its noise.
MOVED_FACTOR = 1.5
SECONDS_NOISE, TOKENS_NOISE = 0.5, 50


@dataclass(frozen=True, slots=True)
class CaseChange:
    """One case's value in each run."""

    name: str
    before: Any
    after: Any

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "before": self.before, "after": self.after}


@dataclass(frozen=True, slots=True)
class Measure:
    """Over the cases that have the measure in both runs, so that adding a case doesn't move it."""

    before: float | None
    after: float | None
    # The cases that moved, the largest move first.
    cases: Sequence[CaseChange]

    def to_json(self) -> dict[str, Any]:
        return {"before": self.before, "after": self.after, "cases": [shift.to_json() for shift in self.cases]}


@dataclass(frozen=True, slots=True, kw_only=True)
class RunComparison:
    a: Run
    b: Run
    # Each is from `b`, but for the removed ones.
    newly_failing: Sequence[CaseStatusRow]
    fixed: Sequence[CaseStatusRow]
    still_failing: Sequence[CaseStatusRow]
    added: Sequence[CaseStatusRow]
    removed: Sequence[CaseStatusRow]
    # As in alerts: {"what", "before", "after"}.
    changes: Sequence[dict[str, Any]]
    tool_calls: Sequence[CaseChange]
    # The median of the cases' seconds.
    latency: Measure
    # The sum of the cases' tokens per trial, so that confirmation's extra trials don't count as growth.
    tokens: Measure

    @property
    def groups(self) -> dict[str, Sequence[CaseStatusRow]]:
        return {key: getattr(self, key) for key in ("newly_failing", "fixed", "still_failing", "added", "removed")}

    def to_json(self) -> dict[str, Any]:
        return {
            "a": self.a.to_json(),
            "b": self.b.to_json(),
            **{
                key: [{"name": each.name, "status": each.status, "reason": each.reason} for each in standings]
                for key, standings in self.groups.items()
            },
            "changes": list(self.changes),
            "tool_calls": [shift.to_json() for shift in self.tool_calls],
            "latency": self.latency.to_json(),
            "tokens": self.tokens.to_json(),
        }


def _measure(
    values: Iterable[tuple[str, float | None, float | None]], overall: Callable[[list[float]], float], noise: float
) -> Measure:
    before, after, moved = [], [], []
    for name, x, y in values:
        if x is not None and y is not None:
            before.append(x)
            after.append(y)
            if abs(y - x) > noise and max(x, y) >= MOVED_FACTOR * min(x, y):
                moved.append(CaseChange(name, x, y))
    if not before:
        return Measure(None, None, [])
    moved.sort(key=lambda shift: -abs(shift.after - shift.before))
    return Measure(round(overall(before), 4), round(overall(after), 4), moved)


def _changes(connection: Connection, a: Run, b: Run, pairs: Sequence[ResultPair]) -> list[dict[str, Any]]:
    # Cases that weren't edited differ alike, so one of each kind stands for the rest.
    telling = dict.fromkeys({(pair.setting, pair.edited and pair.name): pair.name for pair in pairs}.values())
    before, after = (conditions_of(connection, run, outcomes_named(connection, run, telling)) for run in (a, b))
    # Retention may have taken a run since the pairs were read.
    names = [name for name in telling if name in before and name in after]
    found = [change for name in names for change in differences(name, before[name], after[name])]
    # Replies needn't show a new model that `version_url` or a team's description did.
    if (a.suite, a.environment) == (b.suite, b.environment) and not any(each["what"] == "model" for each in found):
        found = bumps_between(connection, a, b) + found
    if a.environment != b.environment:
        found.insert(0, {"what": "environment", "before": a.environment, "after": b.environment})
    # What concerns the whole run comes before the edits of single cases, which may be thousands.
    return sorted(distinct(found), key=lambda change: change["what"] == "case")


def compare_runs(connection: Connection, a: Run, b: Run) -> RunComparison:
    """From `a` to `b`. Cases are matched by name, and one with no verdict counts as failing, as in a summary."""
    rows = pairs_of(connection, a, b)
    pairs = [pair for pair in rows if pair.passed_before is not None]
    failed_before = [pair.standing for pair in pairs if not pair.passed_before]
    tokens = ((p.name, round(p.tokens_before), round(p.tokens)) for p in pairs if p.tokens_before and p.tokens)
    return RunComparison(
        a=a,
        b=b,
        newly_failing=[pair.standing for pair in pairs if pair.passed_before and pair.status not in PASSED],
        fixed=[each for each in failed_before if each.passed],
        still_failing=[each for each in failed_before if not each.passed],
        added=[pair.standing for pair in rows if pair.passed_before is None],
        removed=statuses_outside(connection, a, {pair.name for pair in pairs}),
        changes=_changes(connection, a, b, pairs),
        tool_calls=[
            CaseChange(pair.name, json.loads(pair.calls_before), json.loads(pair.calls))
            for pair in pairs
            if pair.calls_before != pair.calls and pair.calls_before and pair.calls
        ],
        latency=_measure(((pair.name, pair.seconds_before, pair.seconds) for pair in pairs), median, SECONDS_NOISE),
        tokens=_measure(tokens, sum, TOKENS_NOISE),
    )
