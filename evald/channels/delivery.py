"""Sends an event through a channel, and turns whatever the channel raises into a DeliveryError."""

import asyncio

import structlog

from evald.channels.base import Channel, DeliveryError
from evald.channels.notification import Notification
from evald.clock import utc_now
from evald.concurrency import deadline
from evald.errors import EvaldError, Refused, Transient
from evald.records.events import Event
from evald.records.pages import PageChanges
from evald.redact import one_line
from evald.transport.http import HttpClient
from evald.transport.retry import with_retries

log = structlog.get_logger()
SEND_SECONDS = 10


async def deliver(
    channel: Channel,
    event: Event,
    http: HttpClient,
    *,
    delivery_id: str,
    attempts: int = 1,
    pages: PageChanges | None = None,
) -> None:
    """Send an event to a channel, or raise DeliveryError. More `attempts` are used only after a transport fault."""

    async def attempt() -> None:
        async with deadline(SEND_SECONDS):
            await channel.send(Notification(event, id=delivery_id, sent_at=utc_now(), http=http, pages=pages))

    task = asyncio.current_task()
    try:
        await with_retries(attempt, attempts=attempts, backoff_seconds=0.2, longest_wait=30)
    except BaseException as error:
        # A plugin may call sys.exit(), or let a CancelledError of its own through. Only a real stop goes on.
        if task and task.cancelling():
            raise asyncio.CancelledError from None
        raise _as_delivery_error(channel, error) from None


def _as_delivery_error(channel: Channel, error: BaseException) -> DeliveryError:
    text = one_line(str(error))
    if isinstance(error, DeliveryError):
        return DeliveryError(text, permanent=error.permanent, retry_after=_seconds(error.retry_after))
    if isinstance(error, Refused):
        return DeliveryError(text, permanent=error.status in channel.permanent_statuses)
    if isinstance(error, Transient):
        return DeliveryError(text, retry_after=error.retry_after)
    if isinstance(error, EvaldError):
        return DeliveryError(text)
    # The daemon logs the traceback. A command shows it only with EVALD_LOG_LEVEL=info.
    log.info("alert.crashed", channel=channel.name, exc_info=error)
    return DeliveryError(f"evald could not write the message: {type(error).__name__}: {text}".removesuffix(": "))


def _seconds(retry_after: object) -> float | None:
    # A plugin may pass on a header's text as it came.
    if isinstance(retry_after, int | float) and retry_after >= 0:
        return retry_after
    return None
