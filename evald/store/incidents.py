"""Reads and writes cases' histories, and incidents."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Row, func, insert, select, update

from evald.records.incidents import CaseHistory, Incident
from evald.records.results import Outcome
from evald.records.runs import Run, SuiteKey
from evald.store.names import allow_names
from evald.store.plans import CHUNK
from evald.store.sql import lock, upsert
from evald.store.tables import case_histories, incidents


def lock_suite(connection: Connection, environment: str, suite: str) -> None:
    """Lock a suite's incidents for the transaction, so that two processes don't report the same one."""
    lock(connection, "incidents", environment, suite)


def read_histories(connection: Connection, environment: str, suite: str) -> dict[str, CaseHistory]:
    """The stored history of each of a suite's cases, by name."""
    c = case_histories.c
    query = select(c.name, c.case_identity, c.record, c.runs, c.errors_in_a_row, c.last_good_run)
    return {
        name: CaseHistory(case_identity=identity, record=record, runs=count, errors_in_a_row=errors, last_good_run=good)
        for name, identity, record, count, errors, good in connection.execute(
            query.where(c.environment == environment, c.suite == suite)
        )
    }


def save_histories(connection: Connection, environment: str, suite: str, changed: dict[str, CaseHistory]) -> None:
    """Store these cases' histories, given by name."""
    here = {"environment": environment, "suite": suite}
    rows = [
        {**here, "name": name, **{key: getattr(history, key) for key in CaseHistory.__slots__}}
        for name, history in changed.items()
    ]
    upsert(connection, case_histories, rows)


def incident_from(row: Row[Any]) -> Incident:
    """The incident in a whole row of the table."""
    allow_names([row.suite, row.environment, row.name])
    return Incident(**row._asdict())


def open_incidents(connection: Connection, environment: str | None = None, suite: str | None = None) -> list[Incident]:
    """The open incidents of one suite or of all, in order of suite, environment and name."""
    c = incidents.c
    query = select(incidents).where(c.closed_at.is_(None)).order_by(c.suite, c.environment, c.name)
    if suite is not None:
        query = query.where(c.environment == environment, c.suite == suite)
    return [incident_from(row) for row in connection.execute(query)]


def oldest_open_incidents(connection: Connection) -> dict[SuiteKey, datetime]:
    """For each suite that has open incidents, when the oldest of them opened."""
    c = incidents.c
    query = select(c.suite, c.environment, func.min(c.opened_at)).where(c.closed_at.is_(None))
    rows = connection.execute(query.group_by(c.suite, c.environment))
    return {SuiteKey(suite, environment): opened_at for suite, environment, opened_at in rows}


def change_incidents(
    connection: Connection, *, closed: Sequence[Incident], opened: Sequence[Incident], now: datetime
) -> None:
    """Close and open incidents. One in `opened` that has an id is stored already, and is brought up to date."""
    for start in range(0, len(closed), CHUNK):
        ids = [incident.id for incident in closed[start : start + CHUNK]]
        connection.execute(update(incidents).where(incidents.c.id.in_(ids)).values(closed_at=now))
    for each in opened:
        if each.id is not None:
            latest = {"reason": each.reason, "ungraded": each.ungraded}
            connection.execute(update(incidents).where(incidents.c.id == each.id).values(**latest))
    if new := [incident for incident in opened if incident.id is None]:
        rows = [{key: value for key, value in asdict(incident).items() if key != "id"} for incident in new]
        connection.execute(insert(incidents), rows)


def compare_with_last_good(
    connection: Connection, run: Run, outcomes: Sequence[Outcome], last_good: Mapping[str, int]
) -> dict[str, Any]:
    """For callers that still import it from here."""
    from evald.alerts import differences

    return differences.compare_with_last_good(connection, run, outcomes, last_good)
