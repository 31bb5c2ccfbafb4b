"""Ends a run. Its summary, the incidents it moves and the alerts it causes are one transaction."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Select, select, update

from evald.alerts.events import MAX_CASES, NotifyContext, run_events
from evald.alerts.incidents import assess
from evald.config.case import Mute
from evald.records.results import CaseStatus, Outcome, SummaryBuilder
from evald.records.runs import Run
from evald.redact import one_line
from evald.store import incidents, model_versions, outbox
from evald.store.eval_groups import add_eval_groups
from evald.store.plans import plan_identities, planned_cases
from evald.store.queue import jobs_of, update_if_claimed
from evald.store.results import add_results, models_of, outcomes_of
from evald.store.runs import get_run, run_from
from evald.store.tables import runs
from evald.store.totals import add_to_totals

# `evald run` says that it is alive every few seconds.
ABANDONED_AFTER = timedelta(seconds=20)


@dataclass(frozen=True, slots=True, kw_only=True)
class AlertRules:
    """What the end of a run needs to know of the config."""

    notify_context: NotifyContext
    # All of the suite's cases today. None if this process doesn't know the suite.
    case_names: Collection[str] | None = None
    floor: float = 0.0
    watches_model: bool = False


def _complete(connection: Connection, run: Run, status: CaseStatus, reason: str, now: datetime) -> list[Outcome]:
    """Every outcome of the run. A case that it never reached gets one too, so that none is silently left out."""
    outcomes = outcomes_of(connection, run.seq)
    if len(outcomes) == run.total:
        return outcomes
    concluded = {outcome.position for outcome in outcomes}
    left = [
        Outcome(
            position=entry.position,
            name=entry.name,
            case_version=entry.case_version,
            status=status,
            reason=reason,
            muted=entry.mute is not None and now <= Mute.model_validate(entry.mute).until,
        )
        for entry in planned_cases(connection, run.plan)
        if entry.position not in concluded
    ]
    add_results(connection, run, [], left)
    return sorted(outcomes + left, key=lambda outcome: outcome.position)


def _close(connection: Connection, run: Run, outcomes: Sequence[Outcome], models: Collection[str]) -> Run:
    """`run` has its final state, time and error."""
    tally = SummaryBuilder()
    tally.add(outcomes, trials=run.options.trials or 1)
    summary = tally.summary(broken=run.error is not None or run.state == "cancelled")
    changes = {"state": run.state, "finished_at": run.finished_at, "error": run.error}
    closing = update(runs).where(runs.c.seq == run.seq).values(summary=summary, models=sorted(models), **changes)
    run = run_from(connection.execute(closing.returning(runs)).one())
    add_eval_groups(connection, run, outcomes)
    add_to_totals(connection, run)
    return run


def _raise_alerts(
    connection: Connection, run: Run, outcomes: Sequence[Outcome], rules: AlertRules, now: datetime
) -> None:
    incidents.lock_suite(connection, run.environment, run.suite)
    case_histories = incidents.read_histories(connection, run.environment, run.suite)
    assessment = assess(
        run,
        outcomes,
        case_histories=case_histories,
        identities=plan_identities(connection, run.plan),
        incidents=incidents.open_incidents(connection, run.environment, run.suite),
        case_names=rules.case_names,
        floor=rules.floor,
        now=now,
    )
    incidents.save_histories(connection, run.environment, run.suite, assessment.case_histories)
    incidents.change_incidents(connection, closed=assessment.closed, opened=assessment.opened, now=now)
    bad = assessment.failed + assessment.errored + list(assessment.new_outage.cases if assessment.new_outage else ())
    last_good = {
        o.name: good
        for o in bad[:MAX_CASES]
        if o.name in case_histories and (good := case_histories[o.name].last_good_run)
    }
    comparisons = incidents.compare_with_last_good(connection, run, bad, last_good) if last_good else {}
    events = run_events(run, outcomes, assessment, comparisons, rules.notify_context, now)
    outbox.add(connection, events, rules.notify_context.channels)


def _end(
    connection: Connection, run: Run, rules: AlertRules | None, *, error: str | None, cancelled: bool, now: datetime
) -> Run:
    error = error and one_line(error, 1000)
    if cancelled:
        outcomes = _complete(connection, run, "skipped", error or "the run was cancelled", now)
    else:
        outcomes = _complete(connection, run, "error", error or "the run ended before this case", now)
    models = models_of(connection, run)
    ending = replace(run, state="cancelled" if cancelled else "finished", finished_at=now, error=error)
    run = _close(connection, ending, outcomes, {model for each in models.values() for model in each})
    if rules and run.options.notify and not cancelled:
        _raise_alerts(connection, run, outcomes, rules, now)
        for target, seen in models.items() if rules.watches_model else ():
            where = (run.environment, run.suite, target)
            model_versions.note(
                connection, where, "replies", seen, now=now, already_tested=run.trigger == "model_change"
            )
    return run


def finish_run(
    connection: Connection,
    run: Run,
    rules: AlertRules | None,
    *,
    error: str | None = None,
    cancelled: bool = False,
    now: datetime,
) -> Run:
    """For the run's holder. Safe to repeat."""
    stored = get_run(connection, run.id)
    if stored and stored.ended and stored.claim == run.claim:
        return stored
    update_if_claimed(connection, run)
    if run.job_id and (jobs := jobs_of(connection)):
        jobs.finish(run.job_id)
    return _end(connection, run, rules, error=error, cancelled=cancelled, now=now)


def cancel_run(connection: Connection, run: Run, *, now: datetime) -> Run:
    """A run that waits ends now. One that is under way, or owes a teardown, is ended by its worker."""
    run = run_from(connection.execute(select(runs).where(runs.c.seq == run.seq).with_for_update()).one())
    if run.ended:
        return run
    connection.execute(update(runs).where(runs.c.seq == run.seq).values(cancel_requested=True))
    if run.state == "queued" and not run.pending_teardowns:
        return _end(connection, run, None, error=None, cancelled=True, now=now)
    return replace(run, cancel_requested=True)


def _abandoned(now: datetime) -> Select[Any]:
    return select(runs).where(runs.c.state == "running", runs.c.foreground, runs.c.heartbeat_at < now - ABANDONED_AFTER)


def any_abandoned(connection: Connection, *, now: datetime) -> bool:
    return connection.execute(_abandoned(now).limit(1)).first() is not None


def end_abandoned(connection: Connection, *, now: datetime) -> None:
    """No one resumes a foreground run whose process is gone."""
    for row in connection.execute(_abandoned(now).with_for_update(skip_locked=True)).all():
        run = run_from(row)
        update_if_claimed(connection, run, claim=run.claim + 1)
        _end(connection, run, None, error="its `evald run` was stopped before it ended", cancelled=True, now=now)
