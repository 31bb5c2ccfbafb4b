"""Puts events in the outbox, for the channels that want them."""

from collections.abc import Iterable, Sequence

from sqlalchemy import Connection

from evald.channels.base import Channel
from evald.channels.routing import channels_for
from evald.records.events import Event
from evald.store import outbox


def queue_events(connection: Connection, events: Iterable[Event], channels: Sequence[Channel]) -> None:
    """Queue each event for those of the channels that want it, in the caller's transaction."""
    for event in events:
        receivers = channels_for(channels, event.type, event.data.suite)
        outbox.add(connection, event, [channel.name for channel in receivers])
