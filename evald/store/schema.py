"""Applies the migrations. Alembic is slow to import, so it is loaded only when there is something to migrate."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from sqlalchemy import Column, Connection, MetaData, String, Table, column, inspect, select, table

from evald.errors import EvaldError
from evald.store.sql import is_postgres, lock
from evald.store.tables import REVISION, VERSION_TABLE, metadata

Transaction = Callable[[], AbstractContextManager[Connection]]


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    revision: str | None = connection.scalar(select(column("version_num")).select_from(table(VERSION_TABLE)))
    return revision


def _create(connection: Connection) -> None:
    """What the migrations would make of an empty database, stamped as Alembic stamps it."""
    if is_postgres(connection) and not inspect(connection).has_table("procrastinate_jobs"):
        from procrastinate.schema import SchemaManager

        connection.exec_driver_sql(SchemaManager.get_schema(), execution_options={"no_parameters": True})
    metadata.create_all(connection, checkfirst=False)
    versions = Table(VERSION_TABLE, MetaData(), Column("version_num", String(32), primary_key=True))
    versions.create(connection)
    connection.execute(versions.insert().values(version_num=REVISION))


def migrate(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    command.upgrade(config, "head")


def _is_behind(connection: Connection) -> bool:
    found = _revision(connection)
    if found is not None and found > REVISION:
        raise EvaldError(f"The database has schema {found}, from a newer evald; this one knows {REVISION}. Upgrade it.")
    return found != REVISION


def bring_up_to_date(reading: Transaction, writing: Transaction) -> None:
    with reading() as connection:
        if not _is_behind(connection):
            return
    with writing() as connection:
        if is_postgres(connection):
            # A process that is frozen while it migrates must not keep all others from starting.
            connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '20s'")
        lock(connection, "migrations")
        if _revision(connection) is None:
            _create(connection)
        elif _is_behind(connection):  # Another process may have held the lock first.
            migrate(connection)
