"""Reads and writes incidents."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Row, func, insert, select, update

from evald.records.incidents import Incident
from evald.records.runs import SuiteKey
from evald.store.names import allow_names
from evald.store.plans import CHUNK
from evald.store.sql import lock
from evald.store.tables import incidents


def lock_suite(connection: Connection, environment: str, suite: str) -> None:
    """Lock a suite's incidents for the transaction, so that two processes don't report the same one."""
    lock(connection, "incidents", environment, suite)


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
