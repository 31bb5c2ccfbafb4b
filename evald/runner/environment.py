"""Gets an environment ready for a run, and keeps track of the teardowns that are owed to it."""

import asyncio
import contextlib
import time
from collections.abc import Sequence
from typing import Any

import structlog

from evald.concurrency import deadline
from evald.config.case import CaseConfig
from evald.config.hooks import Hook
from evald.config.project import Environment
from evald.errors import NoVerdict
from evald.records.runs import Run
from evald.runner.hooks import HookFailed, run_hook
from evald.runner.resources import RunResources
from evald.runner.trial import TrialRunner
from evald.runner.writer import Write
from evald.store.queue import update_if_claimed
from evald.transport.http import HttpClient

log = structlog.get_logger()
READY_REQUEST_SECONDS = 10
READY_POLL_SECONDS = 1


async def wait_until_ready(environment: Environment, http: HttpClient, draining: asyncio.Event) -> None:
    """Returns early once `draining` is set."""
    gives_up_at = time.monotonic() + environment.ready_wait_seconds
    while environment.ready_url and not draining.is_set():
        try:
            async with deadline(READY_REQUEST_SECONDS):
                await http.request("GET", environment.ready_url)
            return
        except NoVerdict as error:
            if (left := gives_up_at - time.monotonic()) <= 0:
                raise NoVerdict(f"the environment isn't ready (ready_url): {error}") from None
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(draining.wait(), min(READY_POLL_SECONDS, left))


def hook_facts(run: Run) -> dict[str, str]:
    return {"run_id": run.id, "suite": run.suite, "environment": run.environment}


async def run_environment_hook(resources: RunResources, hook: Hook | None, stage: str, facts: dict[str, str]) -> None:
    if hook:
        folder, facts = resources.project.folder, facts | {"hook": stage}
        await run_hook(hook, f"the environment's {stage}", folder=folder, http=resources.http, facts=facts)


class Fixtures:
    """Each owed teardown is stored before its setup runs, so that whoever resumes the run after a crash pays it."""

    def __init__(self, run: Run, resources: RunResources, write: Write) -> None:
        self._run, self._resources, self._write = run, resources, write
        self._environment = resources.project.environment_of(resources.suite)
        self._pending: dict[str, Any] = dict(run.pending_teardowns)

    async def _note(self, key: str, teardown: Any) -> None:
        pending = self._pending = {name: value for name, value in (self._pending | {key: teardown}).items() if value}
        await self._write(lambda connection: update_if_claimed(connection, self._run, pending_teardowns=pending))

    async def mark_case_teardown_pending(self, case: CaseConfig, trial_id: str | None) -> None:
        if case.teardown:
            await self._note("case", trial_id and {"name": case.name, "trial_id": trial_id})

    async def run_pending_teardowns(self, cases: Sequence[CaseConfig], trials: TrialRunner) -> None:
        """A failure here is logged and no more: the setup that follows will show whether it matters."""
        if teardown := self._pending.get("case"):
            for case in (case for case in cases if case.name == teardown["name"]):
                try:
                    await trials.run_case_hook(case, case.teardown, "teardown", teardown["trial_id"])
                except HookFailed as error:
                    log.warning("hook.failed", run_id=self._run.id, error=str(error))
            await self._note("case", None)
        if fault := await self.tear_down():
            log.warning("hook.failed", run_id=self._run.id, error=fault)

    async def set_up(self) -> None:
        if self._environment.setup or self._environment.teardown:
            # The write also stops a worker that lost the run while it waited, before it resets what another uses.
            await self._note("environment", self._environment.teardown is not None)
        await run_environment_hook(self._resources, self._environment.setup, "setup", hook_facts(self._run))

    async def tear_down(self) -> str | None:
        """Returns what went wrong, if anything."""
        if not self._pending.get("environment"):
            return None
        # A worker that was frozen learns here that the run has moved on, before it wrecks its successor's fixtures.
        await self._note("environment", True)
        fault = await self.tear_down_unrecorded()
        await self._note("environment", None)
        return fault

    async def tear_down_unrecorded(self) -> str | None:
        """For when the database is gone."""
        try:
            if self._pending.get("environment"):
                hook = self._environment.teardown
                await run_environment_hook(self._resources, hook, "teardown", hook_facts(self._run))
        except HookFailed as error:
            return str(error)
        return None
