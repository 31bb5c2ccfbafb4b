"""Empties the outbox. Each channel has a task of its own, so a dead one holds up no other."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from datetime import timedelta

import structlog
from pydantic import ValidationError

from evald.alerts import reminders
from evald.alerts.events import NotifyContext
from evald.alerts.redelivery import next_try
from evald.alerts.removals import close_removed
from evald.channels.base import DeliveryError
from evald.channels.delivery import SEND_SECONDS, deliver
from evald.clock import iso, utc_now
from evald.config.project import Project
from evald.records.deliveries import Delivery
from evald.records.runs import SuiteKey
from evald.store import outbox
from evald.store.database import Database, DatabaseUnavailable
from evald.store.names import allow_names
from evald.transport.http import HttpClient

log = structlog.get_logger()
# What this process queues sets `wake`, and a retry sets a timer. The poll finds what other processes left behind.
POLL_SECONDS = 5
BUSY_POLL_SECONDS = 0.5
# Most of these rounds only look at the clock.
REMIND_POLL_SECONDS = 1
LEASE = timedelta(seconds=SEND_SECONDS + 5)


class Notifier:
    """Sends what is in the outbox, and queues reminders and removals."""

    def __init__(self, project: Callable[[], Project], database: Database, http: HttpClient, *, base_url: str) -> None:
        self._project = project
        self._database = database
        self._http = http
        self._base_url = base_url
        self._senders: dict[str, asyncio.Task[None]] = {}
        self._channels = project().channels
        self._timer: asyncio.TimerHandle | None = None
        self._reminded_at = -math.inf
        self.wake = asyncio.Event()

    async def adopt(self, project: Project) -> None:
        """Close the incidents of what this config no longer has."""
        current = {
            SuiteKey(suite.name, suite.environment): {case.name for case in suite.cases}
            for suite in project.suites.values()
        }
        notify_context = NotifyContext(project.channels, self._base_url)
        await self._database.write_with_retry(
            lambda c: close_removed(c, current, notify_context, environments=project.environments, now=utc_now())
        )
        self.wake.set()

    async def start_senders(self) -> None:
        """Start a task for each channel that has a delivery due, and set a timer for the next."""
        channels = self._project().channels
        # Whoever has just fixed a channel's URL shouldn't have to wait out its backoff.
        if edited := [channel.name for channel in channels if channel not in self._channels]:
            await self._database.write(outbox.retry_now, edited, now=utc_now())
        self._channels = channels
        # Before the read, which may show a row that its sender is just about to settle.
        self._senders = {channel: sender for channel, sender in self._senders.items() if not sender.done()}
        tries = await self._database.read(outbox.next_tries)
        now = utc_now()
        for channel, at in tries.items():
            if at <= now and channel not in self._senders:
                self._senders[channel] = asyncio.create_task(self.send_all_due(channel))
        pauses = [(at - now).total_seconds() for at in tries.values() if at > now]
        if self._senders:
            pauses.append(BUSY_POLL_SECONDS)
        self._wake_after_shortest(pauses)

    def _wake_after_shortest(self, pauses: Sequence[float]) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(min(pauses), self.wake.set) if pauses else None

    async def send_all_due(self, channel: str) -> None:
        """Send a channel's due deliveries in order, until none is due."""
        try:
            while delivery := await self._database.write(
                outbox.lease_next, channel, now=utc_now(), until=utc_now() + LEASE
            ):
                await self._deliver(delivery)
        except DatabaseUnavailable as error:
            log.warning("alert.postponed", channel=channel, error=str(error))

    async def _send(self, delivery: Delivery) -> None:
        channel = next((each for each in self._project().channels if each.name == delivery.channel), None)
        if channel is None:
            raise DeliveryError("this process's config has no such channel")
        try:
            event = delivery.event()
        except ValidationError:
            # Another version of evald may have stored it, and may yet send it.
            raise DeliveryError("this version of evald can't read the stored event") from None
        # The cases may have left the config since.
        allow_names(case.name for case in event.data.cases)
        await deliver(channel, event, self._http, delivery_id=delivery.id)

    async def _deliver(self, delivery: Delivery) -> None:
        # The channel's name stands for it everywhere, because its URL is a secret.
        about = {"channel": delivery.channel, "type": delivery.type, "delivery_id": delivery.id}
        try:
            await self._send(delivery)
        except DeliveryError as failure:
            error = str(failure)
            retry_at = next_try(delivery, failure, now=utc_now())
            await self._database.write_with_retry(
                lambda c: outbox.mark_failed(c, delivery, error, retry_at=retry_at, now=utc_now())
            )
            if retry_at:
                log.warning("alert.failed", **about, error=error, retry_at=iso(retry_at))
            else:
                log.error("alert.given_up", **about, error=error)
        else:
            await self._database.write_with_retry(lambda c: outbox.mark_sent(c, delivery, now=utc_now()))
            log.info("alert.sent", **about)

    async def remind(self) -> None:
        """Queue the reminders that are due."""
        project = self._project()
        now = utc_now()
        pause = min([POLL_SECONDS, *(channel.remind_seconds / 10 for channel in project.channels)])
        if time.monotonic() - self._reminded_at < pause:
            return
        self._reminded_at = time.monotonic()
        notify_context = NotifyContext(project.channels, self._base_url)
        due = await self._database.read(reminders.suites_to_remind_of, notify_context, now=now)
        # A run that was under way when its suite was removed may have opened an incident since.
        if any(key.suite not in project.suites for key in due):
            await self.adopt(self._project())
        for key in due:
            suite = project.suites.get(key.suite)
            cases = suite.cases if suite else ()
            muted = {case.name for case in cases if case.is_muted(now)}
            await self._database.write(reminders.queue_reminders, key, notify_context, muted=muted, now=now)
            self.wake.set()

    async def finish(self, seconds: float) -> None:
        """Give the sends under way a moment. One that is cut off is sent again later, with the same id."""
        if self._senders:
            await asyncio.wait(self._senders.values(), timeout=seconds)
        for sender in self._senders.values():
            sender.cancel()
