"""The model identities that have been seen, and the changes that still need a run."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields, replace
from datetime import datetime

from sqlalchemy import Connection, select, update

from evald.records.changes import Change, distinct
from evald.records.model_sources import SourceState
from evald.records.runs import Run, RunRequest
from evald.store.plans import Plan
from evald.store.queue import enqueue
from evald.store.runs import run_from
from evald.store.sql import lock, upsert
from evald.store.tables import model_sources, model_versions, runs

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
) -> bool:
    """Store the model identities that a source gave. `where` is the environment, the suite and the target.

    A source's first identity is no change. One that any source has named before is a change only once it has
    lasted. Returns whether the source has settled: until then, each repeat of its identity counts.
    """
    environment, suite, target = where
    lock(connection, LOCK, environment, suite)
    place = {"environment": environment, "suite": suite, "target": target}
    here = [c[key] == value for key, value in place.items()]
    state = _source_state(connection, place, source)
    seen = connection.execute(select(c.identity, c.source).where(*here, c.identity.in_(identities))).all()
    known = {row.identity for row in seen}
    own = {row.identity for row in seen if row.source == source}
    changed = [identity for identity in identities if identity not in known] if state else []
    before = state.tested if state else None

    if state is None or not own.issuperset(identities):
        newest = next(identity for identity in [*changed, *identities] if identity not in own)
        state = SourceState(source=source, tested=newest, latest=newest)
    elif len(identities) > 1:
        state = replace(state, streak=0, switches=state.switches + 1, switched_at=now)
    else:
        state = state.after_seeing(identities[0], now)
        if state.shows_rollback or already_tested:
            # The run for a change that is still pending will meet this model anyway.
            is_pending = connection.scalar(select(c.identity).where(*here, c.pending_after.is_not(None)).limit(1))
            changed = [] if is_pending else [state.latest]
            state = replace(state, tested=state.latest)
            _mark_tested(connection, place, state.latest)

    upsert(connection, model_sources, [place | asdict(state)])
    for identity in identities:
        row: dict[str, object] = {**place, "source": source, "identity": identity, "seen_at": now}
        if identity in changed and not already_tested:
            row["pending_after"] = before
        upsert(connection, model_versions, [row])
    return state.is_settled


def _source_state(connection: Connection, place: Mapping[str, str], source: str) -> SourceState | None:
    """None if the source has named no identity yet."""
    s = model_sources.c
    columns = [s[field.name] for field in fields(SourceState)]
    query = select(*columns).where(*(s[key] == value for key, value in place.items()), s.source == source)
    if row := connection.execute(query).first():
        return SourceState(**row._asdict())
    # Schema 0001 stored only the identities.
    named = select(c.identity).where(*(c[key] == value for key, value in place.items()), c.source == source)
    last = connection.scalar(named.order_by(c.seen_at.desc()).limit(1))
    return None if last is None else SourceState(source=source, tested=last, latest=last)


def _mark_tested(connection: Connection, place: Mapping[str, str], identity: str) -> None:
    """The other sources that know a model by the same name needn't start a run when they see it return."""
    s = model_sources.c
    knowing = select(c.source).where(*(c[key] == value for key, value in place.items()), c.identity == identity)
    here = [s[key] == value for key, value in place.items()]
    connection.execute(update(model_sources).where(*here, s.source.in_(knowing)).values(tested=identity))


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
