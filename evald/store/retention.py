"""Deletes old history, in transactions so small that no run waits long for one."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Column, Connection, Row, Select, delete, exists, func, select

from evald.store.database import Database
from evald.store.runs import UNENDED
from evald.store.sql import lock
from evald.store.tables import case_histories, cases, incidents, metadata, outbox, plan_cases, runs

# Cases, runs or other rows in one transaction.
BATCH = 500
PAGE = 20_000
# SQLite's waiting is a poll, so another process's writer needs a gap to get in.
PAUSE_SECONDS = 0.02

# Its seq, id and total.
OldRun = Row[Any, Any, Any]


@dataclass(slots=True)
class Pruned:
    runs: int = 0
    # Old enough, but still needed.
    kept_runs: int = 0
    incidents: int = 0
    deliveries: int = 0


def _columns_of_run() -> list[Column[Any]]:
    """Every reference to a run, children before their parents."""
    tables = reversed(metadata.sorted_tables)
    return [key.parent for table in tables for key in table.foreign_keys if key.column is runs.c.seq]


def _old_runs(connection: Connection, before: datetime, after_seq: int) -> tuple[list[OldRun], list[OldRun]]:
    """A page of the runs that ended before then, and those of them that nothing needs.

    An ended run never gains a use, but one can pass from a past to an incident. Hence the order of the queries.
    """
    c = runs.c
    ended = select(c.seq, c.id, c.total).where(c.state.not_in(UNENDED), c.finished_at < before, c.seq > after_seq)
    if not (old := list(connection.execute(ended.order_by(c.seq).limit(PAGE)))):
        return [], []
    is_open = incidents.c.closed_at.is_(None)
    uses: list[Select[Any]] = [
        select(case_histories.c.last_good_run).distinct(),
        select(incidents.c.last_good_run).where(is_open),
        select(incidents.c.opened_by_run).where(is_open),
        select(func.max(c.seq)).group_by(c.suite, c.environment),
        select(func.max(c.seq)).where(c.state == "finished").group_by(c.suite, c.environment),
    ]
    needed = {seq for use in uses for seq in connection.scalars(use)}
    linked = {
        data.get("run_id") for data in connection.scalars(select(outbox.c.data).where(outbox.c.state == "pending"))
    }
    return old, [run for run in old if run.seq not in needed and run.id not in linked]


def _in_batches(unneeded: Sequence[OldRun]) -> Iterator[list[OldRun]]:
    """A run that is larger than a batch comes alone."""
    batch: list[OldRun] = []
    size = 0
    for run in unneeded:
        if batch and size + run.total + 1 > BATCH:
            yield batch
            batch, size = [], 0
        batch.append(run)
        size += run.total + 1
    if batch:
        yield batch


def _delete_first_cases(connection: Connection, seq: int, count: int) -> int:
    for column in _columns_of_run():
        if "position" in (table := column.table).c:
            connection.execute(delete(table).where(column == seq, table.c.position < count))
    return 0


def _delete_runs(connection: Connection, seqs: Sequence[int]) -> int:
    for column in _columns_of_run():
        connection.execute(delete(column.table).where(column.in_(seqs)))
    return connection.execute(delete(runs).where(runs.c.seq.in_(seqs))).rowcount


def _delete_incidents(connection: Connection, before: datetime) -> int:
    old = select(incidents.c.id).where(incidents.c.closed_at < before).limit(BATCH)
    return connection.execute(delete(incidents).where(incidents.c.id.in_(old))).rowcount


def _delete_deliveries(connection: Connection, before: datetime) -> int:
    c = outbox.c
    # Reminders are counted from the last message about an open incident.
    troubled = select(incidents.c.suite).where(incidents.c.closed_at.is_(None))
    last_notified = (
        select(func.max(c.seq)).where(c.suite.in_(troubled)).group_by(c.suite, c.environment, c.channel, c.type)
    )
    old = select(c.seq).where(c.state != "pending", c.ended_at < before, c.seq.not_in(last_notified)).limit(BATCH)
    return connection.execute(delete(outbox).where(c.seq.in_(old))).rowcount


def _delete_plan(connection: Connection, plan: str) -> int:
    """Whole, because a plan's first row stands for all of it."""
    lock(connection, "plans")
    unused = ~exists().where(runs.c.plan == plan)
    return connection.execute(delete(plan_cases).where(plan_cases.c.plan == plan, unused)).rowcount


def _delete_cases(connection: Connection, versions: Sequence[str]) -> int:
    lock(connection, "plans")
    used = select(plan_cases.c.case_version).where(plan_cases.c.case_version.in_(versions))
    return connection.execute(delete(cases).where(cases.c.version.in_(versions), cases.c.version.not_in(used))).rowcount


def _unused(connection: Connection, stored: Column[str], used: Column[str]) -> list[str]:
    return list(connection.scalars(select(stored).except_(select(used))))


async def prune(database: Database, *, before: datetime, dry_run: bool = False) -> Pruned:
    """Safe to interrupt, and to run in several processes at once. A dry run counts the runs only."""

    async def step(query: Callable[..., int], *arguments: Any) -> int:
        def in_turn(connection: Connection) -> int:
            lock(connection, "retention")
            return query(connection, *arguments)

        await asyncio.sleep(PAUSE_SECONDS)
        return await database.write(in_turn)

    pruned, after_seq = Pruned(), 0
    while True:
        old, unneeded = await database.read(_old_runs, before, after_seq)
        if not old:
            break
        after_seq = old[-1].seq
        pruned.kept_runs += len(old) - len(unneeded)
        if dry_run:
            pruned.runs += len(unneeded)
            continue
        for batch in _in_batches(unneeded):
            for count in range(BATCH, batch[0].total, BATCH):
                await step(_delete_first_cases, batch[0].seq, count)
            pruned.runs += await step(_delete_runs, [run.seq for run in batch])
    if dry_run:
        return pruned
    while count := await step(_delete_incidents, before):
        pruned.incidents += count
    while count := await step(_delete_deliveries, before):
        pruned.deliveries += count
    for plan in await database.read(_unused, plan_cases.c.plan, runs.c.plan):
        await step(_delete_plan, plan)
    versions = await database.read(_unused, cases.c.version, plan_cases.c.case_version)
    for start in range(0, len(versions), BATCH):
        await step(_delete_cases, versions[start : start + BATCH])
    return pruned
