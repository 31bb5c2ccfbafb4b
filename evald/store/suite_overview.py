"""What the pages show of a suite as a whole: its recent runs, and how its cases did in them."""

from collections import Counter
from collections.abc import Sequence

from sqlalchemy import Connection, select, text

from evald.records.runs import Run
from evald.store.names import allow_names
from evald.store.runs import SuiteScope, runs_where
from evald.store.tables import NOT_PASSED, plan_cases, results, runs

# Older runs are left out of a suite's ordering once it has read this many results.
ROW_BUDGET = 20_000
c = results.c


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
