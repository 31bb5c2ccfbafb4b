"""Facts about the daemon itself."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Connection, delete, select

from evald.alerts import events
from evald.alerts.events import NotifyContext
from evald.store import outbox
from evald.store.sql import lock, upsert
from evald.store.tables import daemon_state

REJECTED = "config.rejected"


def rejected_config(connection: Connection) -> tuple[datetime, list[str]] | None:
    """When the last reload was refused and why, unless a good config has been loaded since."""
    row = connection.execute(select(daemon_state).where(daemon_state.c.name == REJECTED)).first()
    return (row.noted_at, row.detail) if row else None


def reject_config(
    connection: Connection, faults: Sequence[str], notify_context: NotifyContext, *, now: datetime
) -> None:
    """Every process refuses the same file, and only the first one tells."""
    lock(connection, REJECTED)
    kept = list(faults[: events.MAX_CHANGES])
    if (earlier := rejected_config(connection)) is None or earlier[1] != kept:
        upsert(connection, daemon_state, [{"name": REJECTED, "noted_at": now, "detail": kept}])
        outbox.add(connection, [events.config_rejected(kept, notify_context, now)], notify_context.channels)


def accept_config(connection: Connection) -> None:
    connection.execute(delete(daemon_state).where(daemon_state.c.name == REJECTED))


def prove_writable(connection: Connection, *, now: datetime) -> None:
    """A full disk still answers reads."""
    upsert(connection, daemon_state, [{"name": "ready", "noted_at": now, "detail": {}}])
