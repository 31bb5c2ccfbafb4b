"""Pages of incidents, of deliveries and of one run's results."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Table, case, func, select

from evald.records.incidents import Delivery, Incident
from evald.records.results import CaseDetail, Outcome
from evald.records.runs import Run
from evald.redact import storable
from evald.store.results import OUTCOME_COLUMNS, case_results, outcome_from, trials_of
from evald.store.tables import incidents, outbox, results, runs, trials

WORST_FIRST = ("fail", "error", "skipped", "flaky", "pass")


def _newest_first(
    connection: Connection, table: Table, conditions: list[ColumnElement[bool]], limit: int, offset: int
) -> tuple[list[Row[Any]], int]:
    (key,) = table.primary_key
    rows = connection.execute(select(table).where(*conditions).order_by(key.desc()).limit(limit).offset(offset))
    return list(rows), connection.scalar(select(func.count()).select_from(table).where(*conditions)) or 0


def list_incidents(
    connection: Connection, *, suite: str | None = None, state: str | None = None, limit: int, offset: int = 0
) -> tuple[list[Incident], int]:
    """A page, and how many there are in all. `state` is `open` or `closed`."""
    conditions = [incidents.c.suite == storable(suite)] if suite else []
    if state:
        conditions.append(incidents.c.closed_at.is_(None) if state == "open" else incidents.c.closed_at.is_not(None))
    rows, total = _newest_first(connection, incidents, conditions, limit, offset)
    return [Incident(**row._asdict()) for row in rows], total


def list_deliveries(
    connection: Connection, *, channel: str | None = None, state: str | None = None, limit: int, offset: int = 0
) -> tuple[list[Delivery], int]:
    """A page, and how many there are in all. The state `failed` is given up, or pending after an error."""
    conditions = [outbox.c.channel == storable(channel)] if channel else []
    if state == "failed":
        conditions += [outbox.c.state.in_(("pending", "given_up")), outbox.c.last_error.is_not(None)]
    elif state:
        conditions.append(outbox.c.state == state)
    rows, total = _newest_first(connection, outbox, conditions, limit, offset)
    return [Delivery(**row._asdict()) for row in rows], total


def count_unended(connection: Connection) -> dict[str, int]:
    query = select(runs.c.state, func.count()).where(runs.c.state.in_(("queued", "running"))).group_by(runs.c.state)
    return dict(connection.execute(query).all())


def status_counts(connection: Connection, run: Run) -> dict[str, int]:
    """Of the cases that have concluded so far, worst first."""
    query = select(results.c.status, func.count()).where(results.c.run == run.seq).group_by(results.c.status)
    counts = dict(connection.execute(query).all())
    return {status: counts[status] for status in WORST_FIRST if status in counts}


def worst_first(connection: Connection, run: Run, *, status: str | None, limit: int, offset: int) -> list[Outcome]:
    c = results.c
    rank = case({name: rank for rank, name in enumerate(WORST_FIRST)}, value=c.status)
    query = select(*OUTCOME_COLUMNS).where(c.run == run.seq, *([c.status == status] if status else []))
    page = query.order_by(rank, c.muted, c.position).limit(limit).offset(offset)
    return [outcome_from(row) for row in connection.execute(page)]


def representative_results(connection: Connection, run: Run, positions: Collection[int]) -> dict[int, CaseDetail]:
    """By position. Each has a trial that agrees with its status, so a flaky case has one that passed."""
    found = {}
    for result in case_results(connection, run, results.c.position.in_(positions), limit=len(positions)):
        position = result.outcome.position
        if result.outcome.passed and result.trial and result.trial.status != "pass":
            passes = (trial for trial in trials_of(connection, run.seq, position) if trial.status == "pass")
            result = replace(result, trial=next(passes, result.trial))
        found[position] = result
    return found


def answer_times(connection: Connection, run: int, position: int) -> list[float]:
    c = trials.c
    answered = select(c.duration_seconds).where(c.run == run, c.position == position, c.transcript.is_not(None))
    return list(connection.scalars(answered.order_by(c.number)))
