"""Results across the runs of one suite. Each query goes through `runs`, so none scans the results of all time."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, case, func, select, text, tuple_

from evald.records.results import PASSED
from evald.records.runs import Run
from evald.redact import storable
from evald.store.names import allow_names
from evald.store.results import OUTCOME_COLUMNS, RunOutcome, outcomes_from
from evald.store.runs import runs_where
from evald.store.sql import is_postgres
from evald.store.tables import NOT_PASSED, plan_cases, results, runs

# Older runs are left out of a suite's ordering once it has read this many results.
ROW_BUDGET = 20_000
c = results.c


@dataclass(frozen=True, slots=True)
class SuiteScope:
    """A suite, in one environment or in all."""

    suite: str
    environment: str | None = None

    def conditions(self) -> list[ColumnElement[bool]]:
        """What a run must meet to be in the scope."""
        conditions = [runs.c.suite == storable(self.suite)]
        if self.environment:
            conditions.append(runs.c.environment == storable(self.environment))
        return conditions


class Cell(NamedTuple):
    """One case's result in one run, as much of it as a suite's grid shows."""

    status: str
    model: str | None
    case_version: str


def finished_runs(connection: Connection, scope: SuiteScope, *, limit: int, before: int | None = None) -> list[Run]:
    """The finished runs in a scope, newest first. `before` is a run's `seq`."""
    older = [runs.c.seq < before] if before else []
    # Written so that no planner takes the index of states, which nearly every run shares.
    is_finished = runs.c.state.not_in(("queued", "running", "cancelled"))
    return runs_where(connection, *scope.conditions(), is_finished, *older, limit=limit)


def _newest_of_each_plan(newest_first: Sequence[Run]) -> list[Run]:
    chosen: dict[str, Run] = {}
    for run in newest_first:
        if sum(each.total for each in chosen.values()) < ROW_BUDGET:
            chosen.setdefault(run.plan, run)
    return list(chosen.values())


def latest_statuses(connection: Connection, newest_first: Sequence[Run]) -> dict[str, str]:
    """Each case's status in the last of these runs that had it."""
    statuses: dict[str, str] = {}
    for run in reversed(_newest_of_each_plan(newest_first)):
        rows = connection.execute(select(c.name, c.status).where(c.run == run.seq)).all()
        statuses |= dict(rows)
    return statuses


def planned_tags(connection: Connection, newest_first: Sequence[Run]) -> dict[str, Sequence[str]]:
    """The tags of each case of these runs, by name."""
    tags: dict[str, Sequence[str]] = {}
    for run in reversed(_newest_of_each_plan(newest_first)):
        query = select(plan_cases.c.name, plan_cases.c.tags).filter_by(plan=run.plan).order_by(plan_cases.c.position)
        tags |= dict(connection.execute(query).all())
    allow_names(tags)
    return tags


def non_pass_counts(connection: Connection, newest_first: Sequence[Run]) -> Counter[str]:
    """In how many of these runs each case was anything but a plain pass."""
    seqs = []
    rows = 0
    for run in newest_first:
        if run.summary and rows < ROW_BUDGET:
            seqs.append(run.seq)
            rows += run.summary.failed + run.summary.flaky
    return Counter(connection.scalars(select(c.name).where(c.run.in_(seqs), text(NOT_PASSED))).all())


def _named(connection: Connection, seqs: Collection[int], names: Collection[str]) -> ColumnElement[bool]:
    wanted = and_(c.run.in_(seqs), c.name.in_([storable(name) for name in names]))
    if is_postgres(connection):
        return wanted
    # SQLite has no statistics, and reads whole runs unless the index of names alone can answer.
    return tuple_(c.run, c.position).in_(select(c.run, c.position).where(wanted).correlate(None))


def cells(connection: Connection, seqs: Collection[int], names: Collection[str]) -> dict[tuple[int, str], Cell]:
    """These cases' results in these runs, by the run's `seq` and the case's name."""
    query = select(c.run, c.name, *(c[field] for field in Cell._fields)).where(_named(connection, seqs, names))
    return {(run, name): Cell(*rest) for run, name, *rest in connection.execute(query).all()}


def last_good_runs(connection: Connection, seqs: Collection[int], names: Collection[str]) -> dict[str, int]:
    """The last of these runs in which each case passed."""
    query = (
        select(c.name, func.max(c.run)).where(_named(connection, seqs, names), c.status.in_(PASSED)).group_by(c.name)
    )
    return dict(connection.execute(query).all())


def _has_case(seq: ColumnElement[int], name: str, statuses: Collection[str] = ()) -> ColumnElement[bool]:
    # As a join, a planner may prefer to scan `results` for the name.
    status = select(c.status).where(c.run == seq, c.name == storable(name)).scalar_subquery()
    return status.in_(statuses) if statuses else status.is_not(None)


def case_timeline(
    connection: Connection,
    scope: SuiteScope,
    name: str,
    *,
    limit: int,
    offset: int = 0,
    statuses: Collection[str] = (),
    after: int | None = None,
    before: int | None = None,
    oldest_first: bool = False,
) -> list[RunOutcome]:
    """A case's results. `after` and `before` are runs' `seq`, and neither is included."""
    query = select(runs.c.seq).where(*scope.conditions(), _has_case(runs.c.seq, name, statuses))
    if after:
        query = query.where(runs.c.seq > after)
    if before:
        query = query.where(runs.c.seq < before)
    ordered = query.order_by(runs.c.seq if oldest_first else runs.c.seq.desc()).limit(limit).offset(offset)
    seqs = connection.scalars(ordered).all()
    by_seq = {run.seq: run for run in runs_where(connection, runs.c.seq.in_(seqs))}
    rows = connection.execute(select(*OUTCOME_COLUMNS, c.run).where(_named(connection, seqs, [name]))).all()
    outcomes = {row.run: outcome for row, outcome in zip(rows, outcomes_from(rows), strict=True)}
    # Retention may have taken a run between these reads.
    return [RunOutcome(by_seq[seq], outcomes[seq]) for seq in seqs if seq in by_seq and seq in outcomes]


def count_case_results(connection: Connection, scope: SuiteScope, name: str) -> int:
    """How many results a case has in a scope."""
    # An ended run has a result for every case of its plan, so one run answers for all that share the plan.
    alike = case((runs.c.finished_at.is_(None), runs.c.id), else_=runs.c.plan)
    query = select(func.max(runs.c.seq).label("seq"), func.count().label("runs")).where(*scope.conditions())
    groups = query.group_by(alike).subquery()
    return int(connection.scalar(select(func.sum(groups.c.runs)).where(_has_case(groups.c.seq, name))) or 0)
