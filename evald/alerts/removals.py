"""Closes the incidents of cases and suites that have left the config."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

from sqlalchemy import Connection

from evald.alerts import events
from evald.alerts.events import NotifyContext
from evald.alerts.queueing import queue_events
from evald.records.incidents import Incident
from evald.records.runs import SuiteKey
from evald.store.incidents import change_incidents, lock_suite, oldest_open_incidents, open_incidents
from evald.store.runs import runs_by_seq


def close_removed(
    connection: Connection,
    current: Mapping[SuiteKey, Collection[str]],
    notify_context: NotifyContext,
    *,
    environments: Collection[str] = (),
    now: datetime,
) -> None:
    """Close the incidents of what the config doesn't have. `current` gives the names of each suite's cases."""
    in_any_environment = {key.suite: names for key, names in current.items()}
    # Every process takes the locks in one order.
    for key in sorted(oldest_open_incidents(connection), key=lambda key: (key.environment, key.suite)):
        lock_suite(connection, key.environment, key.suite)
        found = open_incidents(connection, key.environment, key.suite)
        names = current.get(key)
        # `evald run --notify --environment` runs a suite elsewhere, which is no sign that it has moved.
        if names is None and key.environment in environments and _opened_by_hand(connection, found):
            names = in_any_environment.get(key.suite)
        gone = [incident for incident in found if _is_gone(incident, names)]
        if not gone:
            continue
        change_incidents(connection, closed=gone, opened=[], now=now)
        removed = _case_names(gone)
        still_open = len(_case_names(found)) - len(removed)
        event = events.removal(key, removed, still_open, notify_context, now, suite_removed=names is None)
        queue_events(connection, [event], notify_context.channels)


def _is_gone(incident: Incident, case_names: Collection[str] | None) -> bool:
    if case_names is None:
        return True
    return incident.kind != "run" and incident.name not in case_names


def _case_names(incidents: Sequence[Incident]) -> list[str]:
    return [incident.name for incident in incidents if incident.kind != "run"]


def _opened_by_hand(connection: Connection, incidents: Sequence[Incident]) -> bool:
    opening = runs_by_seq(connection, [incident.opened_by_run for incident in incidents])
    return all(run.foreground for run in opening.values())
