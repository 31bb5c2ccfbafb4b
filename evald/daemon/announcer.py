"""Reports the end of a run: in the log, and to its suite's `heartbeat_url`."""

import asyncio

import structlog

from evald.concurrency import deadline
from evald.config.project import Project
from evald.errors import NoVerdict
from evald.records.runs import Run
from evald.transport.http import HttpClient
from evald.transport.retry import with_retries

log = structlog.get_logger()


class RunAnnouncer:
    """Logs each run that ends, and sends its heartbeat in the background."""

    def __init__(self, http: HttpClient) -> None:
        self._http = http
        self._heartbeats: set[asyncio.Task[None]] = set()

    @property
    def is_sending(self) -> bool:
        """Whether a heartbeat is under way."""
        return bool(self._heartbeats)

    def announce(self, run: Run, project: Project) -> None:
        """Report a run that has ended."""
        summary = run.summary.to_json() if run.summary else {}
        counts = {key: summary.get(key) for key in ("status", "total", "passed", "errored", "flaky")}
        log.info(f"run.{run.state}", run_id=run.id, suite=run.suite, error=run.error, **counts)
        suite = project.suites.get(run.suite)
        if suite and suite.settings.heartbeat_url and run.trigger == "schedule" and run.state == "finished":
            task = asyncio.create_task(self._send_heartbeat(suite.name, suite.settings.heartbeat_url))
            self._heartbeats.add(task)
            task.add_done_callback(self._heartbeats.discard)

    async def _send_heartbeat(self, suite: str, url: str) -> None:
        async def attempt() -> None:
            async with deadline(10):
                await self._http.request("GET", url)

        try:
            await with_retries(attempt, attempts=3, backoff_seconds=1, longest_wait=30, on_timeout=True)
        except NoVerdict as error:
            log.warning("heartbeat.failed", suite=suite, error=str(error))
