"""Notices a new model, and queues the run that tests it."""

import asyncio

import structlog

from evald.clock import utc_now
from evald.config.project import Project
from evald.config.suite import Suite
from evald.daemon.loops import repeat
from evald.errors import NoVerdict
from evald.records.runs import RunOptions, RunRequest
from evald.store import model_versions
from evald.store.database import Database
from evald.store.plans import Plan
from evald.targets.client import TargetContext
from evald.targets.identity import identity_sources, look_up_identity
from evald.transport.http import HttpClient

log = structlog.get_logger()
POLL_SECONDS = 5


class ModelWatcher:
    """Polls the targets of suites that have `on_model_change`, and queues a run when a model changes."""

    def __init__(self, database: Database, http: HttpClient, queued: asyncio.Event) -> None:
        self._database = database
        self._http = http
        self._queued = queued
        self._project: Project | None = None
        self._polls: list[asyncio.Task[None]] = []
        self.wake = asyncio.Event()

    async def adopt(self, project: Project) -> None:
        """Replace the polls with those that this config asks for."""
        self.stop()
        self._project = project
        for suite in project.suites.values():
            if watch := suite.settings.on_model_change:
                target_context = TargetContext(
                    http=self._http, config_folder=project.folder, suite_folder=suite.file.parent
                )
                for name in {suite.target_name(case) for case in suite.select(tags=watch.tags)}:
                    for source in identity_sources(suite.targets[name]):
                        poll = self._poll(suite, name, source, target_context, watch.poll_seconds)
                        self._polls.append(asyncio.create_task(poll))
        self.wake.set()

    def stop(self) -> None:
        """Cancel every poll."""
        for poll in self._polls:
            poll.cancel()
        self._polls = []

    async def _poll(
        self, suite: Suite, target: str, source: str, target_context: TargetContext, seconds: float
    ) -> None:
        last_identity = None
        is_settled = False
        last_fault = None

        async def poll() -> None:
            nonlocal last_identity, is_settled, last_fault
            try:
                identity = await look_up_identity(suite.targets[target], target_context, source)
            except NoVerdict as error:
                if str(error) != last_fault:
                    log.warning("model.unknown", suite=suite.name, target=target, source=source, error=str(error))
                last_fault = str(error)
                return
            last_fault = None
            if identity == last_identity and is_settled:
                return
            where = (suite.environment, suite.name, target)
            is_settled = await self._database.write(model_versions.note, where, source, [identity], now=utc_now())
            if identity != last_identity:
                log.info("model.seen", suite=suite.name, target=target, source=source, model=identity)
            last_identity = identity
            self.wake.set()

        await repeat("model watcher", poll, every=seconds)

    async def queue_runs(self) -> None:
        """Queue a run of each suite that has an untested change of model."""
        if self._project is None:
            return  # Before the config is adopted, every suite would look removed, and its changes would be dropped.
        for environment, name in await self._database.read(model_versions.pending_suites):
            suite = self._project.suites.get(name)
            options = RunOptions()
            # Without a plan the change is dropped, since the suite has been removed, moved, or stopped watching.
            plan = None
            if suite and suite.environment == environment and suite.settings.on_model_change:
                tags = suite.settings.on_model_change.tags
                options = RunOptions(tags=tags, trials=suite.settings.trials)
                plan = await asyncio.to_thread(Plan, suite.select(tags=tags))
            request = RunRequest(suite=name, environment=environment, trigger="model_change", options=options)
            run = await self._database.write(model_versions.queue_run, request, plan, now=utc_now())
            if run:
                changes = [change.to_json() for change in run.model_changes]
                log.info("run.queued", run_id=run.id, suite=name, changes=changes)
                self._queued.set()
