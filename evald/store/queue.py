"""The steps of a run through the queue, each as one transaction: queued, claimed by one worker, and put back."""

import uuid
from collections.abc import Collection
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, case, func, insert, literal, select, update

from evald.errors import EvaldError
from evald.records.runs import Run, RunRequest
from evald.redact import one_line
from evald.store.plans import Plan, store_plan
from evald.store.runs import UNENDED, run_from, run_with_key, runs_where
from evald.store.sql import is_postgres, lock
from evald.store.tables import runs

MAX_REASON_LENGTH = 1000


class LostClaim(EvaldError):
    """The run has a new owner, so this process may write nothing more to it."""

    def __init__(self) -> None:
        super().__init__("The run was given up for dead and has passed out of this process's hands.")


class ClaimStatus(NamedTuple):
    """What the process that executes a run must keep checking."""

    is_held: bool
    cancel_requested: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class JobReplacement:
    """What happened when a run's Procrastinate job, whose worker is gone or has stopped, was swapped for a new one."""

    # False if the run's row was locked. It still names the job then, and a later attempt must replace it.
    old_job_is_unused: bool
    has_new_job: bool = False
    # The run as it was, if it was under way.
    interrupted: Run | None = None


def _new_job(
    connection: Connection, run_id: str, environment: str, *, resumed: bool, not_before: datetime | None = None
) -> int | None:
    if not is_postgres(connection):
        return None
    # Procrastinate is slow to import, and SQLite has no use for it.
    from evald.store.jobs import defer_job

    return defer_job(connection, run_id, environment, resumed=resumed, not_before=not_before)


def _insert(connection: Connection, request: RunRequest, plan: Plan, now: datetime, **columns: Any) -> Run:
    store_plan(connection, plan)
    row = asdict(request) | {"plan": plan.id, "total": len(plan.cases), "queued_at": now}
    row["model_changes"] = [change.to_json() for change in request.model_changes]
    row["reason"] = one_line(request.reason or "", MAX_REASON_LENGTH) or None
    return run_from(connection.execute(insert(runs).values(row | columns).returning(runs)).one())


def enqueue(connection: Connection, request: RunRequest, plan: Plan, *, now: datetime) -> Run:
    """Queue a run. If an earlier run has the request's idempotency key, return that one instead."""
    if key := request.idempotency_key:
        lock(connection, "idempotency", key)
        if earlier := run_with_key(connection, key):
            return earlier
    run_id = str(uuid.uuid4())
    job_id = _new_job(connection, run_id, request.environment, resumed=False)
    return _insert(connection, request, plan, now, id=run_id, state="queued", foreground=False, job_id=job_id)


def start_in_foreground(connection: Connection, request: RunRequest, plan: Plan, *, now: datetime) -> Run:
    """Store a run that the caller executes itself. No worker takes it."""
    started = {"state": "running", "foreground": True, "started_at": now, "heartbeat_at": now}
    return _insert(connection, request, plan, now, id=str(uuid.uuid4()), **started)


def oldest_takeable(connection: Connection) -> Run | None:
    """The oldest queued run whose environment is free."""
    busy = select(runs.c.environment).where(runs.c.state == "running", ~runs.c.foreground)
    free = select(runs).where(runs.c.state == "queued", runs.c.environment.not_in(busy))
    row = connection.execute(free.order_by(runs.c.seq).limit(1)).first()
    return run_from(row) if row else None


def claim(connection: Connection, run_id: str, *, worker: int, job_id: int | None, now: datetime) -> Run | None:
    """Make a queued run this worker's. Returns None if the run has left the queue, or has another job."""
    claiming = (
        update(runs)
        .where(runs.c.id == run_id, runs.c.state == "queued", runs.c.job_id == job_id)
        .values(
            state="running",
            worker=str(worker),
            claim=runs.c.claim + 1,
            turn=None,
            # Counted in advance, as a worker that crashes can't count it. A stored trial or a clean stop undoes it.
            crash_count=runs.c.crash_count + 1,
            started_at=func.coalesce(runs.c.started_at, literal(now, runs.c.started_at.type)),
        )
    )
    row = connection.execute(claiming.returning(runs)).first()
    return run_from(row) if row else None


def update_if_claimed(connection: Connection, run: Run, /, **changes: Any) -> None:
    """Lock and change a running run's row, or raise if the run has a new owner. Every write to a run begins so."""
    still_held = (runs.c.seq == run.seq, runs.c.claim == run.claim, runs.c.state == "running")
    updated = connection.execute(update(runs).where(*still_held).values(changes or {"claim": run.claim}))
    if not updated.rowcount:
        raise LostClaim


def _renew_job(connection: Connection, run: Run, *, not_before: datetime | None = None) -> None:
    job_id = _new_job(connection, run.id, run.environment, resumed=True, not_before=not_before)
    connection.execute(update(runs).where(runs.c.seq == run.seq).values(job_id=job_id))


def release(connection: Connection, run: Run, *, clean_stop: bool, not_before: datetime | None = None) -> None:
    """Put a running run back in the queue. Unless the stop was clean, it counts as one of the run's crashes."""
    changes: dict[str, Any] = {"state": "queued", "worker": None, "claim": run.claim + 1}
    if clean_stop:
        changes["crash_count"] = case((runs.c.crash_count > 0, runs.c.crash_count - 1), else_=0)
    update_if_claimed(connection, run, **changes)
    _renew_job(connection, run, not_before=not_before)


def release_orphans(connection: Connection, worker: int, active_seqs: Collection[int]) -> list[Run]:
    """Put back the runs that are stored as this worker's, but that it isn't executing."""
    orphans = runs_where(
        connection, runs.c.state == "running", runs.c.worker == str(worker), runs.c.seq.not_in(active_seqs)
    )
    for run in orphans:
        release(connection, run, clean_stop=False)
    return orphans


def replace_job(connection: Connection, run_id: str, job_id: int | None) -> JobReplacement:
    """Give a run a new job in place of one that nobody is working on, and put it back if it was under way."""
    uses_job = select(runs).where(runs.c.id == run_id, runs.c.job_id == job_id, runs.c.state.in_(UNENDED))
    if connection.execute(uses_job).first() is None:
        return JobReplacement(old_job_is_unused=True)
    # The caller is what frees others from a frozen process's locks, so it must never wait for one itself.
    row = connection.execute(uses_job.with_for_update(skip_locked=True)).first()
    if row is None:
        return JobReplacement(old_job_is_unused=False)
    run = run_from(row)
    if run.state == "queued":  # Its job was fetched, and the claim never followed.
        _renew_job(connection, run)
        return JobReplacement(old_job_is_unused=True, has_new_job=True)
    release(connection, run, clean_stop=False)
    return JobReplacement(old_job_is_unused=True, has_new_job=True, interrupted=run)


def claim_status(connection: Connection, run: Run) -> ClaimStatus:
    """Whether the run is still its holder's, and whether someone has asked to cancel it."""
    query = select(runs.c.claim, runs.c.state, runs.c.cancel_requested).where(runs.c.seq == run.seq)
    row = connection.execute(query).first()
    if row is None:  # Its successor ended it, and retention has deleted it.
        return ClaimStatus(is_held=False, cancel_requested=False)
    is_held = row.claim == run.claim and row.state == "running"
    return ClaimStatus(is_held=is_held, cancel_requested=row.cancel_requested)
