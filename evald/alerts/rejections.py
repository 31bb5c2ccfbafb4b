"""Reports a config that the daemon refused to load."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Connection

from evald.alerts.events import NotifyContext, config_rejected
from evald.alerts.queueing import Alert, queue_alerts
from evald.store import daemon_state

MAX_FAULTS = 100


def reject_config(
    connection: Connection, faults: Sequence[str], notify_context: NotifyContext, *, now: datetime
) -> None:
    """Store the rejection and queue its event. Every process refuses the same file, and only the first reports it."""
    daemon_state.lock_rejection(connection)
    kept = list(faults[:MAX_FAULTS])
    earlier = daemon_state.rejected_config(connection)
    if earlier is None or earlier.faults != kept:
        daemon_state.save_rejection(connection, kept, now=now)
        queue_alerts(connection, [Alert(config_rejected(kept, notify_context, now))], notify_context.channels)
