"""The model identities that have been seen, and the changes that still need a run."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from sqlalchemy import Connection, select, update

from evald.records.runs import Run, RunRequest
from evald.store.plans import Plan
from evald.store.queue import enqueue
from evald.store.runs import run_from
from evald.store.sql import lock, upsert
from evald.store.tables import model_versions, runs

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
    """`where` is the environment, the suite and the target.

    A source's first word is no change. Nor is an identity that any source has named before, so a fleet that
    answers with two ids in turn gets one run, not one for each turn.
    """
    environment, suite, target = where
    lock(connection, "sightings", environment, suite)
    here = (c.environment == environment, c.suite == suite, c.target == target)
    last = connection.scalar(select(c.identity).where(*here, c.source == source).order_by(c.seen_at.desc()).limit(1))
    known = set(connection.scalars(select(c.identity).where(*here, c.identity.in_(identities))))
    for identity in identities:
        row = {"environment": environment, "suite": suite, "target": target, "source": source, "identity": identity}
        is_change = last is not None and identity not in known and not already_tested
        upsert(connection, model_versions, [{**row, "seen_at": now, **({"pending_after": last} if is_change else {})}])


def pending_suites(connection: Connection) -> list[tuple[str, str]]:
    query = select(c.environment, c.suite).where(c.pending_after.is_not(None)).distinct()
    return [(environment, suite) for environment, suite in connection.execute(query)]


def _join_waiting_run(connection: Connection, request: RunRequest, plan: Plan) -> Run | None:
    """A run that hasn't started will meet the newest model anyway, so a second one would only repeat it."""
    r = runs.c
    same = (r.suite == request.suite, r.environment == request.environment, r.plan == plan.id)
    waiting = (r.trigger == "model_change", r.state == "queued", r.started_at.is_(None))
    row = connection.execute(select(r.seq, r.model_changes).where(*same, *waiting).limit(1).with_for_update()).first()
    if row is None:
        return None
    joined = update(runs).where(r.seq == row.seq).values(model_changes=[*row.model_changes, *request.model_changes])
    return run_from(connection.execute(joined.returning(runs)).one())


def queue_run(connection: Connection, request: RunRequest, plan: Plan | None, *, now: datetime) -> Run | None:
    """One run for all of a suite's pending changes. With no plan there is nothing to run, and they are dropped."""
    lock(connection, "sightings", request.environment, request.suite)
    pending = (c.environment == request.environment, c.suite == request.suite, c.pending_after.is_not(None))
    rows = connection.execute(select(c.pending_after, c.identity).where(*pending).order_by(c.seen_at)).all()
    connection.execute(update(model_versions).where(*pending).values(pending_after=None))
    if not rows or plan is None:
        return None
    changes = [{"what": "model", "before": before, "after": after} for before, after in dict.fromkeys(map(tuple, rows))]
    request = replace(request, model_changes=changes)
    return _join_waiting_run(connection, request, plan) or enqueue(connection, request, plan, now=now)
