"""The few statements that SQLite and PostgreSQL spell differently."""

import zlib
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Table, func, select

# "eval" in ASCII. It keeps evald's advisory locks apart from those of an application in the same database.
LOCK_NAMESPACE = 0x6576616C


def is_postgres(connection: Connection) -> bool:
    """Whether the connection is to PostgreSQL, and not to SQLite."""
    return connection.dialect.name == "postgresql"


def lock(connection: Connection, *name: str) -> None:
    """Take a named lock until the transaction ends. On SQLite a writing transaction is alone already."""
    if is_postgres(connection):
        # PostgreSQL's key is a signed 32-bit number.
        key = zlib.crc32("\n".join(name).encode()) >> 1
        connection.execute(select(func.pg_advisory_xact_lock(LOCK_NAMESPACE, key)))


def _insert(connection: Connection, table: Table) -> Any:
    # Each dialect takes time to import, so only the one in use is loaded.
    if is_postgres(connection):
        from sqlalchemy.dialects import postgresql

        return postgresql.insert(table)
    from sqlalchemy.dialects import sqlite

    return sqlite.insert(table)


def insert_new(connection: Connection, table: Table, rows: Sequence[dict[str, Any]]) -> None:
    """Insert the rows that aren't there yet, so that a write whose commit may have got through can be repeated."""
    if rows:
        connection.execute(_insert(connection, table).on_conflict_do_nothing(), rows)


def upsert(connection: Connection, table: Table, rows: Sequence[dict[str, Any]]) -> None:
    """Insert rows, or update those that have the same primary key."""
    if not rows:
        return
    statement = _insert(connection, table)
    key = [column.name for column in table.primary_key]
    changes = {name: statement.excluded[name] for name in rows[0] if name not in key}
    connection.execute(statement.on_conflict_do_update(index_elements=key, set_=changes), rows)
