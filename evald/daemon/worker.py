"""Takes queued runs and executes them, and puts back those of workers that died."""

import asyncio
import contextlib
import random
import time
from collections.abc import Callable
from datetime import timedelta

import structlog

from evald.clock import utc_now
from evald.config.project import Project
from evald.daemon.announcer import RunAnnouncer
from evald.daemon.live_config import LiveConfig
from evald.records.runs import Run
from evald.runner.execution import MAX_CRASHES, RunExecution
from evald.store import queue
from evald.store.database import Database, DatabaseUnavailable
from evald.store.finish import AlertRules, any_abandoned, end_abandoned, finish_run
from evald.transport.http import HttpClient

log = structlog.get_logger()

POLL_SECONDS = 0.5
# On SQLite whatever queues a run is in this process, and wakes the worker.
SQLITE_POLL_SECONDS = 5
ABANDONED_POLL_SECONDS = 10
BEAT_SECONDS = 2
# A claim whose connection broke can commit after the look that follows, and no one else frees a live worker's run.
RECHECK_SECONDS = 20
MAX_RUNS = 32
# While a new config spreads, another worker may have the suite that this one lacks. Taking a run and putting
# it back raise its claim by two, so this is 15 offers to the others, over about 10 s.
UNKNOWN_SUITE_CLAIMS = 30
TEARDOWN_GRACE_SECONDS = 20
LEAVE_SECONDS = 2


class Worker:
    def __init__(self, config: LiveConfig, database: Database, http: HttpClient, *, ended: list[asyncio.Event]) -> None:
        """The events in `ended` are set whenever a run ends."""
        self._config, self._database, self._http, self._ended = config, database, http, ended
        self._announcer = RunAnnouncer(http)
        self._id: int | None = None
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._executions: dict[int, RunExecution] = {}
        self._in_doubt, self._checked_at = True, time.monotonic()
        self._draining = self._claiming = False
        self._connected_since: float | None = None
        self.wake = asyncio.Event()

    async def take_runs(self) -> None:
        if self._draining:
            return
        self._claiming = True
        try:
            if (me := self._id) is None:
                me = self._id = await self._database.write(queue.join)
            if self._in_doubt or time.monotonic() - self._checked_at >= RECHECK_SECONDS:
                self._in_doubt, self._checked_at = False, time.monotonic()
                for run in await self._database.write(queue.release_forgotten, me, list(self._tasks)):
                    log.warning("run.interrupted", run_id=run.id, suite=run.suite)
            while len(self._tasks) < MAX_RUNS:
                takeable = await self._database.read(queue.oldest_takeable)
                if takeable is None or self._draining:
                    break
                if not (claimed := await self._database.write(queue.claim_next, me, now=utc_now())):
                    break
                self._tasks[claimed.seq] = asyncio.create_task(self._run_to_end(claimed, self._tasks.get(claimed.seq)))
        except Exception:
            self._in_doubt = True
            raise
        finally:
            self._claiming = False

    async def end_abandoned_runs(self) -> None:
        if await self._database.read(any_abandoned, now=utc_now()):
            await self._database.write(end_abandoned, now=utc_now())

    async def beat_and_sweep(self, heartbeat_database: Database) -> None:
        """On PostgreSQL: say that this worker is alive, and take back the runs of those that aren't.

        `lifeline` has threads and connections of its own, as all the others may be waiting for a frozen process.
        """
        started = time.monotonic()
        connected_since, self._connected_since = self._connected_since, None
        if self._id is not None and not await heartbeat_database.write(queue.beat, self._id):
            self._id = None
        self._connected_since = connected_since or started
        # After an outage every worker looks dead, so the others get the time to speak up first.
        if started - self._connected_since >= 2 * BEAT_SECONDS:
            for run in await heartbeat_database.write(queue.release_stalled):
                log.warning("run.taken_over", run_id=run.id, suite=run.suite, from_worker=run.worker)
                self.wake.set()

    async def _run_to_end(self, run: Run, predecessor: asyncio.Task[None] | None) -> None:
        try:
            if predecessor:  # This process was frozen, lost the run, and has now claimed it again.
                await asyncio.wait([predecessor])
            project = self._config.project
            if ended := await self._execute(run, project):
                self._announcer.announce(ended, project)
        except queue.LostClaim:
            log.warning("run.lost", run_id=run.id, suite=run.suite, reason="another worker has taken it over")
        except Exception:
            log.exception("run.crashed", run_id=run.id)
            self._in_doubt = True
        finally:
            if self._tasks.get(run.seq) is asyncio.current_task():
                del self._tasks[run.seq]
            for event in (self.wake, *self._ended):
                event.set()

    async def _execute(self, run: Run, project: Project) -> Run | None:
        if self._draining:  # It was claimed just as the drain began.
            await self._database.write_with_retry(lambda c: queue.release(c, run, clean_stop=True))
            return None
        suite = project.suites.get(run.suite)
        if suite is None or suite.environment != run.environment:
            return await self._refuse_unknown_suite(run)
        if run.crash_count > MAX_CRASHES + 1:
            return await self._fail(run, "its worker keeps dying, even in the teardown")
        log.info("run.started", run_id=run.id, suite=run.suite, trigger=run.trigger, resumed=run.claim > 1)
        execution = self._executions[run.seq] = RunExecution(
            run, project, self._database, self._http, base_url=self._config.notify_context.base_url
        )
        try:
            if (ended := await execution.execute()) is None:
                log.info("run.suspended", run_id=run.id, suite=run.suite)
            return ended
        finally:
            del self._executions[run.seq]

    async def _refuse_unknown_suite(self, run: Run) -> Run | None:
        reason = f"this worker's config has no suite `{run.suite}` in the environment `{run.environment}`"
        log.error("run.unknown_suite", run_id=run.id, suite=run.suite, reason=reason)
        if self._database.file or run.claim > UNKNOWN_SUITE_CLAIMS:
            return await self._fail(run, reason)
        # A fixed pause would fall in step with this worker's own poll, and it would always be first again.
        later = utc_now() + timedelta(seconds=POLL_SECONDS * random.uniform(0.5, 1.5))
        await self._database.write_with_retry(lambda c: queue.release(c, run, clean_stop=True, not_before=later))
        return None

    async def _fail(self, run: Run, reason: str) -> Run:
        rules = AlertRules(notify_context=self._config.notify_context)
        return await self._database.write_with_retry(lambda c: finish_run(c, run, rules, error=reason, now=utc_now()))

    async def drain(self, seconds: float) -> None:
        self._draining = True
        for execution in self._executions.values():
            execution.drain()
        await self._wait_while(lambda: bool(self._claiming or self._tasks or self._announcer.is_sending), seconds)
        for execution in self._executions.values():
            execution.stop("suspended")
        # Without the database no teardown may start. It stays owed, and whoever resumes the run pays it.
        await self._wait_while(lambda: bool(self._tasks) and not self._database.stalled_writes, TEARDOWN_GRACE_SECONDS)

    @staticmethod
    async def _wait_while(busy: Callable[[], bool], seconds: float) -> None:
        ends_at = time.monotonic() + seconds
        while busy() and time.monotonic() < ends_at:  # noqa: ASYNC110 - no one event stands for all that ends it
            await asyncio.sleep(0.02)

    async def leave(self) -> None:
        """Whatever is still marked as this worker's becomes free to take at once."""
        if self._id is not None and not self._tasks:
            with contextlib.suppress(DatabaseUnavailable, TimeoutError):
                await asyncio.wait_for(self._database.write(queue.leave, self._id), LEAVE_SECONDS)
