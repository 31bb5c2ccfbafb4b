"""Puts runs in the queue, and hands each to one worker at a time."""

import uuid
from collections.abc import Collection
from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, case, func, insert, literal, select, update

from evald.errors import EvaldError
from evald.records.runs import Run, RunRequest
from evald.redact import one_line
from evald.store.plans import Plan, store_plan
from evald.store.runs import run_from, runs_where
from evald.store.sql import is_postgres, lock
from evald.store.tables import runs

if TYPE_CHECKING:
    from evald.store.jobs import Jobs

# A worker that is silent for this long is taken for dead.
STALLED_SECONDS = 12
MAX_REASON_LENGTH = 1000
# SQLite has one worker, and each daemon takes over the name of the last.
SQLITE_WORKER = 0


class LostClaim(EvaldError):
    def __init__(self) -> None:
        super().__init__("The run was given up for dead and has passed out of this process's hands.")


def jobs_of(connection: Connection) -> "Jobs | None":
    """None on SQLite, where the `runs` table is the whole queue and there is one worker."""
    if not is_postgres(connection):
        return None
    from evald.store.jobs import Jobs

    return Jobs(connection)


def _insert(connection: Connection, request: RunRequest, plan: Plan, now: datetime, **columns: Any) -> Run:
    store_plan(connection, plan)
    row = asdict(request) | {"plan": plan.id, "total": len(plan.cases), "queued_at": now}
    row["reason"] = one_line(request.reason or "", MAX_REASON_LENGTH) or None
    return run_from(connection.execute(insert(runs).values(row | columns).returning(runs)).one())


def enqueue(connection: Connection, request: RunRequest, plan: Plan, *, now: datetime) -> Run:
    """Returns the earlier run instead, if there is one with the request's idempotency key."""
    if key := request.idempotency_key:
        lock(connection, "idempotency", key)
        if earlier := runs_where(connection, runs.c.idempotency_key == key):
            return earlier[0]
    run_id, jobs = str(uuid.uuid4()), jobs_of(connection)
    job_id = jobs.defer(run_id, request.environment) if jobs else None
    return _insert(connection, request, plan, now, id=run_id, state="queued", foreground=False, job_id=job_id)


def start_in_foreground(connection: Connection, request: RunRequest, plan: Plan, *, now: datetime) -> Run:
    """The caller owns this run: no worker takes it."""
    started = {"state": "running", "foreground": True, "started_at": now, "heartbeat_at": now}
    return _insert(connection, request, plan, now, id=str(uuid.uuid4()), **started)


def join(connection: Connection) -> int:
    """Returns the new worker's id."""
    jobs = jobs_of(connection)
    return jobs.register_worker() if jobs else SQLITE_WORKER


def beat(connection: Connection, worker: int) -> bool:
    """False if the worker has been forgotten, and must join again."""
    jobs = jobs_of(connection)
    return jobs.beat(worker) if jobs else True


def leave(connection: Connection, worker: int) -> None:
    if jobs := jobs_of(connection):
        jobs.unregister_worker(worker)


def oldest_takeable(connection: Connection) -> str | None:
    """The id of the oldest queued run whose environment is free."""
    busy = select(runs.c.environment).where(runs.c.state == "running", ~runs.c.foreground)
    free = select(runs.c.id).where(runs.c.state == "queued", runs.c.environment.not_in(busy))
    oldest: str | None = connection.scalar(free.order_by(runs.c.seq).limit(1))
    return oldest


def _next_id(connection: Connection, worker: int) -> str | None:
    # Asked first on PostgreSQL too: a fetch that finds nothing compares every waiting job with the others.
    if (oldest := oldest_takeable(connection)) is None or not (jobs := jobs_of(connection)):
        return oldest
    while (job := jobs.fetch(worker)) and job.id:
        run_id = str(job.task_kwargs["run_id"])
        if connection.scalar(select(runs.c.state).where(runs.c.id == run_id).with_for_update()) == "queued":
            return run_id
        jobs.finish(job.id)  # Its run was cancelled while it waited.
    return None


def claim_next(connection: Connection, worker: int, *, now: datetime) -> Run | None:
    if (run_id := _next_id(connection, worker)) is None:
        return None
    claimed = (
        update(runs)
        .where(runs.c.id == run_id)
        .values(
            state="running",
            worker=str(worker),
            claim=runs.c.claim + 1,
            crash_count=runs.c.crash_count + 1,
            started_at=func.coalesce(runs.c.started_at, literal(now, runs.c.started_at.type)),
        )
    )
    return run_from(connection.execute(claimed.returning(runs)).one())


def update_if_claimed(connection: Connection, run: Run, /, **changes: Any) -> None:
    """Begin every write of a running run with this. It locks the row, or raises if the run has a new owner."""
    mine = (runs.c.seq == run.seq, runs.c.claim == run.claim, runs.c.state == "running")
    if not connection.execute(update(runs).where(*mine).values(changes or {"claim": run.claim})).rowcount:
        raise LostClaim


def release(connection: Connection, run: Run, *, clean_stop: bool, not_before: datetime | None = None) -> None:
    """Put a run back, to be resumed. Unless `blameless`, the start counts towards giving the run up."""
    crashes = {"crash_count": case((runs.c.crash_count > 0, runs.c.crash_count - 1), else_=0)} if clean_stop else {}
    update_if_claimed(connection, run, state="queued", worker=None, claim=run.claim + 1, **crashes)
    if (jobs := jobs_of(connection)) and run.job_id:
        jobs.retry(run.job_id, not_before)


def release_forgotten(connection: Connection, worker: int, active: Collection[int]) -> list[Run]:
    """Put back the runs that are stored as this worker's, but that it isn't executing.

    On SQLite those are what the last daemon left. On either database, they may be a claim whose commit got through
    although the connection broke.
    """
    mine = (runs.c.state == "running", runs.c.worker == str(worker), runs.c.seq.not_in(active))
    forgotten = runs_where(connection, *mine)
    for run in forgotten:
        release(connection, run, clean_stop=False)
    return forgotten


def release_stalled(connection: Connection) -> list[Run]:
    """Put back the runs of workers that have gone silent."""
    if not (jobs := jobs_of(connection)):
        return []
    # The sweep is what frees others from a frozen process's locks, so it must never wait for one itself.
    connection.exec_driver_sql("SET LOCAL lock_timeout = '1s'")
    jobs.end_frozen_transactions(STALLED_SECONDS)
    if not (ids := [job.id for job in jobs.stalled(STALLED_SECONDS)]):
        return []
    # A row that a frozen worker still has locked is left for the next round.
    free = select(runs).where(runs.c.state == "running", runs.c.job_id.in_(ids)).with_for_update(skip_locked=True)
    locked = [run_from(row) for row in connection.execute(free)]
    # Asked again under the locks, because another worker may have taken one over in the meantime.
    still = {job.id for job in jobs.stalled(STALLED_SECONDS)}
    stalled = [run for run in locked if run.job_id in still]
    for run in stalled:
        release(connection, run, clean_stop=False)
    return stalled


def claim_status(connection: Connection, run: Run) -> tuple[bool, bool]:
    """Whether the run is still its holder's, and whether someone has asked to cancel it."""
    row = connection.execute(
        select(runs.c.claim, runs.c.state, runs.c.cancel_requested).where(runs.c.seq == run.seq)
    ).first()
    if row is None:  # Its successor ended it, and retention has deleted it.
        return False, False
    return row.claim == run.claim and row.state == "running", row.cancel_requested
