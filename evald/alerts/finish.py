"""Finishes a run. Its summary, the incidents that it opens and closes, and its alerts are one transaction."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from evald.alerts.differences import SinceLastGood, compare_with_last_good
from evald.alerts.events import MAX_CASES, NotifyContext, run_events
from evald.alerts.incidents import Assessment, assess
from evald.alerts.queueing import queue_events
from evald.records.case_history import CaseHistory
from evald.records.results import Outcome
from evald.records.runs import Run
from evald.store import case_history, incidents, model_versions
from evald.store.finish import EndedRun, end_claimed_run
from evald.store.plans import plan_identities
from evald.store.runs import get_run


@dataclass(frozen=True, slots=True, kw_only=True)
class AlertRules:
    """What the end of a run needs to know of the config."""

    notify_context: NotifyContext
    # All of the suite's cases today. None if this process doesn't know the suite.
    case_names: Collection[str] | None = None
    floor: float = 0.0
    watches_model: bool = False


def finish_run(
    connection: Connection,
    run: Run,
    rules: AlertRules | None,
    *,
    error: str | None = None,
    cancelled: bool = False,
    now: datetime,
) -> Run:
    """End a run that the caller has claimed, and queue its alerts. It is safe to repeat."""
    stored = get_run(connection, run.id)
    if stored and stored.ended and stored.claim == run.claim:
        return stored
    ended = end_claimed_run(connection, run, error=error, cancelled=cancelled, now=now)
    if rules and run.options.notify and not cancelled:
        _raise_alerts(connection, ended.run, ended.outcomes, rules, now)
        if rules.watches_model:
            _note_models(connection, ended, now)
    return ended.run


def _raise_alerts(
    connection: Connection, run: Run, outcomes: Sequence[Outcome], rules: AlertRules, now: datetime
) -> None:
    incidents.lock_suite(connection, run.environment, run.suite)
    case_histories = case_history.read_histories(connection, run.environment, run.suite)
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
    case_history.save_histories(connection, run.environment, run.suite, assessment.case_histories)
    incidents.change_incidents(connection, closed=assessment.closed, opened=assessment.opened, now=now)
    comparisons = _what_changed(connection, run, assessment, case_histories)
    events = run_events(run, outcomes, assessment, comparisons, rules.notify_context, now)
    queue_events(connection, events, rules.notify_context.channels)


def _what_changed(
    connection: Connection, run: Run, assessment: Assessment, case_histories: Mapping[str, CaseHistory]
) -> dict[str, SinceLastGood]:
    bad = assessment.failed + assessment.errored
    if assessment.new_outage:
        bad += assessment.new_outage.cases
    last_good = {}
    for outcome in bad[:MAX_CASES]:
        history = case_histories.get(outcome.name)
        if history and history.last_good_run:
            last_good[outcome.name] = history.last_good_run
    return compare_with_last_good(connection, run, bad, last_good)


def _note_models(connection: Connection, ended: EndedRun, now: datetime) -> None:
    run = ended.run
    for target, models in ended.models_by_target.items():
        where = (run.environment, run.suite, target)
        model_versions.note(connection, where, "replies", models, now=now, already_tested=run.trigger == "model_change")
