"""The model identities that have been seen, and the changes that still need a run."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Connection, select, update

from evald.records.changes import Change, distinct
from evald.records.runs import Run, RunRequest
from evald.store.plans import Plan
from evald.store.queue import enqueue
from evald.store.runs import run_from
from evald.store.sql import lock, upsert
from evald.store.tables import model_versions, runs

LOCK = "model versions"
c = model_versions.c


def note(
    connection: Connection,
    where: tuple[str, str, str],
    source: str,
    identities: Sequence[str],
    *,
    now: datetime,
    already_tested: bool = False,
) -> None:
    """Store the model identities that a source gave. `where` is the environment, the suite and the target.

    A source's first identity is no change. Nor is one that any source has named before, so a fleet that
    answers with two ids in turn gets one run, not one for each turn.
    """
    environment, suite, target = where
    lock(connection, LOCK, environment, suite)
    here = (c.environment == environment, c.suite == suite, c.target == target)
    last = connection.scalar(select(c.identity).where(*here, c.source == source).order_by(c.seen_at.desc()).limit(1))
    known = set(connection.scalars(select(c.identity).where(*here, c.identity.in_(identities))))
    for identity in identities:
        row = {"environment": environment, "suite": suite, "target": target, "source": source, "identity": identity}
        if last is not None and identity not in known and not already_tested:
            row["pending_after"] = last
        upsert(connection, model_versions, [{**row, "seen_at": now}])


def pending_suites(connection: Connection) -> list[tuple[str, str]]:
    """The environment and name of each suite that has a change which no run has been queued for."""
    query = select(c.environment, c.suite).where(c.pending_after.is_not(None)).distinct()
    return [(environment, suite) for environment, suite in connection.execute(query)]


def _waiting_run(connection: Connection, request: RunRequest, plan: Plan) -> Run | None:
    r = runs.c
    same = (r.suite == request.suite, r.environment == request.environment, r.plan == plan.id)
    waiting = (r.trigger == "model_change", r.state == "queued", r.started_at.is_(None))
    row = connection.execute(select(runs).where(*same, *waiting).limit(1).with_for_update()).first()
    return run_from(row) if row else None


def _add_changes(connection: Connection, run: Run, changes: Sequence[Change]) -> Run:
    stored = [change.to_json() for change in (*run.model_changes, *changes)]
    adding = update(runs).where(runs.c.seq == run.seq).values(model_changes=stored)
    return run_from(connection.execute(adding.returning(runs)).one())


def queue_run(connection: Connection, request: RunRequest, plan: Plan | None, *, now: datetime) -> Run | None:
    """Queue one run for all of a suite's pending changes. With no plan, they are dropped."""
    lock(connection, LOCK, request.environment, request.suite)
    pending = (c.environment == request.environment, c.suite == request.suite, c.pending_after.is_not(None))
    rows = connection.execute(select(c.pending_after, c.identity).where(*pending).order_by(c.seen_at)).all()
    connection.execute(update(model_versions).where(*pending).values(pending_after=None))
    if not rows or plan is None:
        return None
    changes = distinct(Change(what="model", before=row.pending_after, after=row.identity) for row in rows)
    # A run that hasn't started will meet the newest model anyway, so a second one would only repeat it.
    run = _waiting_run(connection, request, plan) or enqueue(connection, request, plan, now=now)
    return _add_changes(connection, run, changes)
