"""Queues `cases.still_failing` for the channels whose time has come."""

from collections.abc import Collection, Sequence
from datetime import datetime

from sqlalchemy import Connection, func, select

from evald.alerts import events
from evald.alerts.events import MAX_CASES, NotifyContext, SinceLastGood
from evald.alerts.incidents import reminder_due
from evald.channels.base import Channel
from evald.channels.routing import channels_for
from evald.records.incidents import Incident
from evald.records.runs import Run
from evald.store import outbox
from evald.store.incidents import compare_with_last_good, lock_suite, open_incidents
from evald.store.results import outcomes_of
from evald.store.runs import runs_by_seq, runs_where
from evald.store.tables import incidents, runs

RUNS_SEARCHED = 50


def suites_to_remind_of(
    connection: Connection, notify_context: NotifyContext, *, now: datetime
) -> list[tuple[str, str]]:
    """Environments and suites with an incident that is old enough for some channel. It writes nothing."""
    c = incidents.c
    oldest = select(c.environment, c.suite, func.min(c.opened_at)).where(c.closed_at.is_(None))
    return [
        (environment, suite)
        for environment, suite, opened_at in connection.execute(oldest.group_by(c.suite, c.environment)).all()
        if _channels_due(connection, notify_context, environment, suite, opened_at, now)
    ]


def _channels_due(
    connection: Connection,
    notify_context: NotifyContext,
    environment: str,
    suite: str,
    opened_at: datetime,
    now: datetime,
) -> list[Channel]:
    return [
        channel
        for channel in channels_for(notify_context.channels, "cases.still_failing", suite)
        if reminder_due(
            opened_at=opened_at,
            last_notified_at=outbox.last_notified(connection, channel.name, environment, suite),
            every_seconds=channel.remind_seconds,
            now=now,
        )
        # Reminders don't pile up behind an alert that the channel has yet to take.
        and not outbox.has_pending(connection, channel.name, suite)
    ]


def _latest_notifying_run(connection: Connection, environment: str, suite: str) -> Run | None:
    """A run from someone's branch says nothing of the incident."""
    here = (runs.c.suite == suite, runs.c.environment == environment, runs.c.state == "finished")
    return next((run for run in runs_where(connection, *here, limit=RUNS_SEARCHED) if run.options.notify), None)


def _as_they_opened(connection: Connection, still_open: Sequence[Incident]) -> list[SinceLastGood]:
    """What had changed when each incident opened."""
    compared: list[SinceLastGood] = []
    for run in runs_by_seq(connection, [each.opened_by_run for each in still_open]).values():
        last_good = {e.name: e.last_good_run for e in still_open if e.opened_by_run == run.seq and e.last_good_run}
        outcomes = outcomes_of(connection, run.seq, last_good)
        compared += compare_with_last_good(connection, run, outcomes, last_good).values()
    return compared


def queue_reminders(
    connection: Connection,
    environment: str,
    suite: str,
    notify_context: NotifyContext,
    *,
    muted: Collection[str],
    now: datetime,
) -> None:
    lock_suite(connection, environment, suite)
    if heard := [each for each in open_incidents(connection, environment, suite) if each.name not in muted]:
        due = _channels_due(connection, notify_context, environment, suite, min(each.opened_at for each in heard), now)
        if due:
            latest = _latest_notifying_run(connection, environment, suite)
            compared = _as_they_opened(connection, heard[:MAX_CASES])
            outbox.add(connection, [events.reminder(heard, latest, compared, notify_context, now)], due)
