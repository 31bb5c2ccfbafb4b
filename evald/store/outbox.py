"""Events that wait for a channel. A row is marked as sent only after the channel has taken it."""

import uuid
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, func, insert, or_, select, update

from evald.channels.base import Channel
from evald.channels.routing import channels_for
from evald.records.incidents import Delivery, Event
from evald.store.sql import lock
from evald.store.tables import outbox

c = outbox.c
INCIDENT_EVENTS = ("cases.failed", "cases.errored", "cases.still_failing", "run.errored")
# Only the oldest of a channel's rows may go, which keeps its order.
IS_NEXT = c.seq.in_(select(func.min(c.seq)).where(c.state == "pending").group_by(c.channel))


def add(connection: Connection, events: Sequence[Event], channels: Sequence[Channel]) -> None:
    rows = [
        {
            "id": f"msg_{uuid.uuid4().hex}",
            "channel": channel.name,
            "type": event.type,
            "environment": event.data["environment"],
            "suite": event.data["suite"],
            "data": event.data,
            "state": "pending",
            "created_at": event.timestamp,
            "next_attempt_at": event.timestamp,
        }
        for event in events
        for channel in channels_for(channels, event.type, event.data["suite"])
    ]
    if rows:
        connection.execute(insert(outbox), rows)


def _is_due(now: datetime) -> list[ColumnElement[bool]]:
    return [IS_NEXT, c.next_attempt_at <= now, or_(c.leased_until.is_(None), c.leased_until <= now)]


def next_tries(connection: Connection) -> dict[str, datetime]:
    """For each channel that has anything pending, the time from which it may be tried."""
    rows = connection.execute(select(c.channel, c.next_attempt_at, c.leased_until).where(IS_NEXT))
    return {channel: max(at, leased_until or at) for channel, at, leased_until in rows}


def lease_next(connection: Connection, channel: str, *, now: datetime, until: datetime) -> Delivery | None:
    """No one else sends to this channel until the lease ends or the delivery is settled."""
    lock(connection, "outbox", channel)
    if connection.scalar(
        select(c.seq).where(c.state == "pending", c.channel == channel, c.leased_until > now).limit(1)
    ):
        return None
    leased = update(outbox).where(c.channel == channel, c.state == "pending", *_is_due(now))
    row = connection.execute(leased.values(leased_until=until, attempts=c.attempts + 1).returning(outbox)).first()
    return Delivery(**row._asdict()) if row else None


def _settle(connection: Connection, delivery: Delivery, *conditions: ColumnElement[bool], **changes: Any) -> None:
    connection.execute(update(outbox).where(c.seq == delivery.seq, *conditions).values(leased_until=None, **changes))


def mark_sent(connection: Connection, delivery: Delivery, *, now: datetime) -> None:
    _settle(connection, delivery, state="sent", ended_at=now)


def mark_failed(
    connection: Connection, delivery: Delivery, error: str, *, retry_at: datetime | None, now: datetime
) -> None:
    """With no `retry_at`, the delivery is given up."""
    changes = {"next_attempt_at": retry_at} if retry_at else {"state": "given_up", "ended_at": now}
    _settle(connection, delivery, c.state == "pending", c.attempts == delivery.attempts, last_error=error, **changes)


def retry_all_now(connection: Connection, *, now: datetime, break_leases: bool) -> None:
    changes = {"leased_until": None} if break_leases else {}
    connection.execute(update(outbox).where(c.state == "pending").values(next_attempt_at=now, **changes))


def retry_now(connection: Connection, channels: Sequence[str], *, now: datetime) -> None:
    connection.execute(update(outbox).where(c.state == "pending", c.channel.in_(channels)).values(next_attempt_at=now))


def undelivered(connection: Connection, *, limit: int = 100) -> list[Delivery]:
    query = select(outbox).where(c.state.in_(("pending", "given_up"))).order_by(c.seq.desc()).limit(limit)
    return [Delivery(**row._asdict()) for row in connection.execute(query)]


def last_notified(connection: Connection, channel: str, environment: str, suite: str) -> datetime | None:
    here = (c.suite == suite, c.channel == channel, c.environment == environment, c.type.in_(INCIDENT_EVENTS))
    moment: datetime | None = connection.scalar(
        select(c.created_at).where(*here).order_by(c.created_at.desc()).limit(1)
    )
    return moment


def has_pending(connection: Connection, channel: str, suite: str) -> bool:
    waiting = select(c.seq).where(c.state == "pending", c.channel == channel, c.suite == suite)
    return connection.scalar(waiting.limit(1)) is not None
