"""Reads runs."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, func, select

from evald.errors import EvaldError
from evald.records.runs import Run, RunOptions
from evald.redact import allow_name, preview, storable
from evald.store.tables import runs

UNENDED = ("queued", "running")


def run_from(row: Row[Any]) -> Run:
    fields = row._asdict()
    # The process may have no config that names them, and must still show them and link to them.
    allow_name(row.suite)
    allow_name(row.environment)
    return Run(options=RunOptions(**fields.pop("options")), **fields)


def runs_where(
    connection: Connection, *conditions: ColumnElement[bool], limit: int | None = None, offset: int = 0
) -> list[Run]:
    """Newest first."""
    query = select(runs).where(*conditions).order_by(runs.c.seq.desc()).limit(limit).offset(offset)
    return [run_from(row) for row in connection.execute(query)]


def get_run(connection: Connection, run_id: str) -> Run | None:
    return next(iter(runs_where(connection, runs.c.id == storable(run_id))), None)


def run_with_key(connection: Connection, idempotency_key: str) -> Run | None:
    return next(iter(runs_where(connection, runs.c.idempotency_key == idempotency_key)), None)


def find_run(connection: Connection, start_of_id: str) -> Run:
    """A run by its id, or by enough of the id's start to tell it from the others."""
    found = runs_where(
        connection, runs.c.id.startswith(storable(start_of_id).strip().lower(), autoescape=True), limit=2
    )
    if len(found) != 1:
        problem = "More than one run's id starts with" if found else "There is no run"
        raise EvaldError(f"{problem} {preview(start_of_id)}. `evald history` lists them.")
    return found[0]


def runs_by_seq(connection: Connection, seqs: Collection[int | None]) -> dict[int, Run]:
    return {run.seq: run for run in runs_where(connection, runs.c.seq.in_({seq for seq in seqs if seq}))}


def _of_suite(suite: str | None) -> list[ColumnElement[bool]]:
    return [] if suite is None else [runs.c.suite == storable(suite)]


def list_runs(connection: Connection, *, suite: str | None = None, limit: int, offset: int = 0) -> list[Run]:
    return runs_where(connection, *_of_suite(suite), limit=limit, offset=offset)


def count_runs(connection: Connection, *, suite: str | None = None) -> int:
    return connection.scalar(select(func.count()).select_from(runs).where(*_of_suite(suite))) or 0


def last_finished_run(connection: Connection, suite: str, environment: str) -> Run | None:
    here = (runs.c.suite == suite, runs.c.environment == environment, runs.c.state == "finished")
    return next(iter(runs_where(connection, *here, limit=1)), None)


def unended_runs(connection: Connection) -> list[Run]:
    return runs_where(connection, runs.c.state.in_(UNENDED))
