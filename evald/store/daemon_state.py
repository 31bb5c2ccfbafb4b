"""Facts about the daemon itself."""

import secrets
from datetime import datetime

from sqlalchemy import Connection, delete, select

from evald.clock import utc_now
from evald.records.status import RejectedConfig
from evald.store.sql import insert_new, lock, upsert
from evald.store.tables import daemon_state

REJECTED = "config.rejected"
SALT = "salt"


def rejected_config(connection: Connection) -> RejectedConfig | None:
    """When the last reload was refused and why, unless a good config has been loaded since."""
    row = connection.execute(select(daemon_state).where(daemon_state.c.name == REJECTED)).first()
    return RejectedConfig(at=row.noted_at, faults=row.detail) if row else None


def lock_rejection(connection: Connection) -> None:
    """Lock the stored rejection for the transaction."""
    lock(connection, REJECTED)


def save_rejection(connection: Connection, faults: list[str], *, now: datetime) -> None:
    """Store that a reload was refused, and why."""
    upsert(connection, daemon_state, [{"name": REJECTED, "noted_at": now, "detail": faults}])


def accept_config(connection: Connection) -> None:
    """Forget the last rejection, because a good config has been loaded."""
    connection.execute(delete(daemon_state).where(daemon_state.c.name == REJECTED))


def prove_writable(connection: Connection, *, now: datetime) -> None:
    """Make a write, for the readiness probe. A full disk still answers reads."""
    upsert(connection, daemon_state, [{"name": "ready", "noted_at": now, "detail": {}}])


def salt(connection: Connection) -> str:
    """This database's own salt for the hashes of variables. The first call makes it."""
    query = select(daemon_state.c.detail).where(daemon_state.c.name == SALT)
    if connection.scalar(query) is None:
        insert_new(connection, daemon_state, [{"name": SALT, "noted_at": utc_now(), "detail": secrets.token_hex(16)}])
    return str(connection.scalar(query))
