"""Connections and transactions, kept off the event loop."""

import asyncio
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import structlog
from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, make_url

from evald.errors import EvaldError
from evald.redact import one_line
from evald.store.schema import bring_up_to_date

P = ParamSpec("P")
T = TypeVar("T")
log = structlog.get_logger()

THREADS = 8
APPLICATION_NAME = "evald"
POSTGRES_OPTIONS = {
    "application_name": APPLICATION_NAME,
    "connect_timeout": 5,
    # A server that vanishes without closing its connections is noticed in about 20 s, not in two hours.
    "keepalives_idle": 10,
    "keepalives_interval": 3,
    "keepalives_count": 3,
    "tcp_user_timeout": 20_000,
}


class DatabaseUnavailable(EvaldError):
    """The database is down, locked, full or damaged. The same call may work later."""


def _parse(url: str) -> URL:
    try:
        parsed = make_url(url)
    except (exc.ArgumentError, ValueError):
        parsed = None
    if parsed and parsed.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
        return parsed.set(drivername="postgresql+psycopg")
    if parsed and parsed.get_backend_name() == "sqlite" and parsed.database not in (None, "", ":memory:"):
        return URL.create("sqlite", database=str(Path(parsed.database or "").expanduser().absolute()))
    raise EvaldError("The database URL should be sqlite:///path/to/file.db or postgresql://user:password@host/name.")


def _prepare_sqlite(connection: sqlite3.Connection, _: Any) -> None:
    connection.isolation_level = None  # `Database` begins transactions itself, and says of which kind.
    # Switching a new file to WAL ignores the busy timeout, so processes that start together take turns here.
    for wait in (0.05, 0.1, 0.2, 0.5, 1, 2, None):
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            break
        except sqlite3.OperationalError as error:
            if wait is None or error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            time.sleep(wait)
    for pragma in ("synchronous=FULL", "foreign_keys=ON", "journal_size_limit=67108864"):
        connection.execute(f"PRAGMA {pragma}")


def _engine(url: URL) -> Engine:
    # Parameters hold users' text, which has no place in an error message.
    shared: dict[str, Any] = {"pool_size": THREADS, "max_overflow": THREADS, "hide_parameters": True}
    if url.drivername != "sqlite":
        options = {key: value for key, value in POSTGRES_OPTIONS.items() if key not in url.query}
        return create_engine(url, connect_args=options, pool_pre_ping=True, pool_use_lifo=True, **shared)
    engine = create_engine(url, connect_args={"timeout": 30}, **shared)
    event.listen(engine, "connect", _prepare_sqlite)
    return engine


class Database:
    def __init__(self, url: str) -> None:
        self._url = _parse(url)
        self.file = Path(self._url.database or "") if self._url.drivername == "sqlite" else None
        self._engine = _engine(self._url)
        self._threads = ThreadPoolExecutor(THREADS, thread_name_prefix="database")
        # SQLite has one writer, and its own waiting is a poll that a busy run would always win.
        self._writer = threading.Lock() if self.file else nullcontext()
        # How many writes have failed and are waiting to be tried again.
        self.stalled_writes = 0

    @classmethod
    def open(cls, url: str) -> Self:
        """Connect, and create or migrate the schema."""
        database = cls(url)
        try:
            database.prepare()
        except BaseException:
            database.close()
            raise
        return database

    def prepare(self) -> None:
        try:
            if self.file:
                self.file.parent.mkdir(parents=True, exist_ok=True)
            bring_up_to_date(self.reading, self.writing)
        except (OSError, exc.DBAPIError) as error:
            raise self._unavailable(getattr(error, "orig", error)) from None

    def server_is_absent(self) -> bool:
        """Down or still starting, which waiting may fix. A wrong password or database name is neither."""
        if self.file:
            return False
        from psycopg import ProgrammingError, conninfo, pq

        _, options = self._engine.dialect.create_connect_args(self._url)
        wanted = {key: value for key, value in options.items() if key != "context"}
        try:
            address = conninfo.make_conninfo("connect_timeout=2", **wanted)
            return pq.Ping(pq.PGconn.ping(address.encode())) in (pq.Ping.NO_RESPONSE, pq.Ping.REJECT)
        except ProgrammingError:
            return False

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._engine.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _unavailable(self, cause: object) -> DatabaseUnavailable:
        where = self.file or self._url.set(drivername="postgresql", query={}).render_as_string(hide_password=True)
        return DatabaseUnavailable(f"The database {where} can't be used: {one_line(str(cause))}")

    @contextmanager
    def _transaction(self, sqlite_begin: str) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                if self.file:
                    connection.exec_driver_sql(sqlite_begin)
                yield connection
        except (exc.IntegrityError, exc.DataError, exc.ProgrammingError):
            raise
        except (exc.DBAPIError, exc.TimeoutError) as error:
            raise self._unavailable(getattr(error, "orig", error)) from None

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._transaction("BEGIN") as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self._writer, self._transaction("BEGIN IMMEDIATE") as connection:
            yield connection

    async def _in_thread(self, transaction: Any, query: Callable[..., T], args: Any, kwargs: Any) -> T:
        def work() -> T:
            with transaction() as connection:
                return query(connection, *args, **kwargs)

        return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    async def read(self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._in_thread(self.reading, query, args, kwargs)

    async def write(self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._in_thread(self.writing, query, args, kwargs)

    async def write_with_retry(self, query: Callable[[Connection], T], *, timeout: float = float("inf")) -> T:
        """Write, and wait out an outage for `patience` seconds. The query must be safe to repeat."""
        gives_up_at, stalled = time.monotonic() + timeout, False
        try:
            while True:
                try:
                    return await self.write(query)
                except DatabaseUnavailable as error:
                    if time.monotonic() >= gives_up_at:
                        raise
                    if not stalled:
                        log.warning("database.waiting", error=str(error))
                        stalled = True
                        self.stalled_writes += 1
                await asyncio.sleep(0.5)
        finally:
            self.stalled_writes -= stalled
