"""Decides which channels an event goes to."""

from collections.abc import Iterable

import structlog

from evald.channels.base import Channel
from evald.records.events import EventType
from evald.redact import one_line

log = structlog.get_logger()


def channels_for(channels: Iterable[Channel], event_type: EventType, suite: str | None) -> list[Channel]:
    """The channels that an event of this type and suite goes to."""
    return [channel for channel in channels if _wants(channel, event_type, suite)]


def _wants(channel: Channel, event_type: EventType, suite: str | None) -> bool:
    try:
        return channel.wants(event_type, suite)
    except Exception as error:
        # This runs in the transaction that ends a run. An unwanted alert does less harm than a lost one.
        log.warning("alert.routing_failed", channel=channel.name, error=one_line(repr(error)))
        return True
