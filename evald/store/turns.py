"""The line in which `evald run` and the daemon wait for each other, so that neither resets the other's fixtures.

The queue already keeps the daemon's own runs in an environment apart.
"""

from datetime import datetime

from sqlalchemy import Connection, func, select

from evald.records.runs import Run
from evald.store.finish import ABANDONED_AFTER
from evald.store.queue import update_if_claimed
from evald.store.runs import runs_where
from evald.store.sql import lock
from evald.store.tables import runs

c = runs.c


def join_line(connection: Connection, run: Run, *, now: datetime) -> int:
    """Give a running run the last place in its environment's line, and return that place."""
    lock(connection, "turns", run.environment)
    last = connection.scalar(select(func.max(c.turn)).where(c.state == "running", c.environment == run.environment))
    turn = (last or 0) + 1
    update_if_claimed(connection, run, turn=turn, heartbeat_at=now)
    return turn


def run_ahead(connection: Connection, run: Run, turn: int, *, now: datetime) -> Run | None:
    """A run that this one must wait for. One whose process has gone silent holds up no other."""
    is_ahead = (c.environment == run.environment, c.foreground != run.foreground, c.turn < turn)
    is_alive = (c.state == "running", c.heartbeat_at >= now - ABANDONED_AFTER)
    return next(iter(runs_where(connection, *is_ahead, *is_alive, limit=1)), None)
