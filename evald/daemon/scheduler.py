"""Wakes at each slot. Whether a run is due is decided in the database, so waking twice or late does no harm."""

import asyncio
from datetime import UTC, datetime
from itertools import islice

import structlog
from apscheduler.schedulers.asyncio import AsyncIOScheduler
from apscheduler.triggers.base import BaseTrigger

from evald.clock import iso, utc_now
from evald.config.project import Project
from evald.cron import Cron
from evald.store import schedules
from evald.store.database import Database
from evald.store.schedules import DueSchedule, Firing

log = structlog.get_logger()
# Timers count elapsed time, so a suspended machine or a clock that is set needs a look at the wall clock.
CLOCK_CHECK_SECONDS = 20
SLOTS_PER_COMMIT = 200


class SlotTrigger(BaseTrigger):  # type: ignore[misc]
    """Makes APScheduler wake at the slots of one of evald's cron expressions."""

    def __init__(self, cron: Cron) -> None:
        self._cron = cron

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime | None:
        return self._cron.next_after(max(now, previous_fire_time or now))


class Scheduler:
    """Keeps a timer for each schedule, and queues the runs that are due."""

    def __init__(self, database: Database, queued: asyncio.Event) -> None:
        """`queued` is set whenever a run has been queued."""
        self._database = database
        self._queued = queued
        # However late a wake is, it is never dropped.
        defaults = {"misfire_grace_time": None, "coalesce": True}
        self._timers = AsyncIOScheduler(timezone=UTC, job_defaults=defaults)
        # By suite name and schedule key, in the order in which they came due.
        self._due: dict[tuple[str, str], DueSchedule] = {}
        self.wake = asyncio.Event()

    async def adopt(self, project: Project) -> None:
        """Replace the timers with those of a newly loaded config."""
        await self._database.write_with_retry(
            lambda connection: schedules.register(connection, project.suites.values(), now=utc_now())
        )
        if not self._timers.running:
            self._timers.start()
        self._timers.remove_all_jobs()
        self._due.clear()
        self._timers.add_job(self._check_the_clock, "interval", seconds=CLOCK_CHECK_SECONDS)
        for suite in project.suites.values():
            for schedule in suite.settings.schedules:
                due = DueSchedule(suite, schedule)
                self._timers.add_job(self._mark_due, SlotTrigger(schedule.times), args=[due])
                await self._mark_due(due)  # for the slots that were missed while the daemon was down
                if not suite.select(tags=schedule.tags):
                    log.warning("schedule.selects_nothing", suite=suite.name, schedule=schedule.key)

    async def _check_the_clock(self) -> None:
        """Running any job makes APScheduler compare all the others with the wall clock."""

    async def _mark_due(self, due: DueSchedule) -> None:
        self._due[due.suite.name, due.schedule.key] = due
        self.wake.set()

    async def queue_due_runs(self) -> None:
        """Queue the runs of one batch of due schedules. A batch shares a commit, and holds its lock only briefly."""
        keys = list(islice(self._due, SLOTS_PER_COMMIT))
        if not keys:
            return
        batch = {key: self._due.pop(key) for key in keys}
        try:
            firings = await self._database.write_with_retry(
                lambda connection: schedules.fire_all(connection, list(batch.values()), now=utc_now())
            )
        except BaseException:
            for key, due in batch.items():  # To the back, so that they hold up no others.
                self._due.setdefault(key, due)
            raise
        if self._due:
            self.wake.set()
        for firing in firings:
            self._report(firing)

    def _report(self, firing: Firing) -> None:
        run = firing.run
        slot = iso(firing.slot)
        if firing.queued:
            log.info("run.queued", run_id=run.id, suite=run.suite, scheduled_for=slot, missed_slots=run.missed_slots)
            self._queued.set()
        else:
            reason = f"run {run.id} of the same schedule is still {run.state}"
            log.warning("schedule.slot_skipped", suite=run.suite, schedule=run.schedule, slot=slot, reason=reason)

    def stop(self) -> None:
        """Stop the timers."""
        if self._timers.running:
            self._timers.shutdown(wait=False)
