"""Runs one trial: its setup, the attempts to get an answer, the grading, and its teardown."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import structlog

from evald.concurrency import uninterrupted
from evald.config.case import CaseConfig
from evald.config.hooks import Hook
from evald.errors import NoVerdict, TimedOut, Unavailable
from evald.records.trials import Trial
from evald.redact import one_line
from evald.runner.attempts import Attempts
from evald.runner.budget import BudgetTracker
from evald.runner.grading import Answer, after_failed_hook, grade
from evald.runner.hooks import run_hook
from evald.runner.resources import OpenTarget, RunResources
from evald.runner.tool_errors import mark_errors
from evald.runner.trial_ids import case_for_trial
from evald.subprocesses.process import OnEvent
from evald.targets.client import TargetClient

log = structlog.get_logger()


class Permit:
    """A place among a target's concurrent requests. It is released with the answer, so that judging holds none."""

    def __init__(self, slots: asyncio.Semaphore) -> None:
        self._slots: asyncio.Semaphore | None = slots

    @classmethod
    async def take(cls, target: OpenTarget) -> "Permit":
        """Wait for a free place."""
        await target.limits.slots.acquire()
        return cls(target.limits.slots)

    def release(self) -> None:
        """Give the place back. It is safe to call twice."""
        if self._slots:
            self._slots.release()
            self._slots = None


async def _track_nothing(case: CaseConfig, trial_id: str | None) -> None:
    pass


@dataclass(slots=True, kw_only=True)
class TrialRunner:
    """Runs single trials of a suite's cases, for a run, for triage and for the Python API."""

    resources: RunResources
    budget_tracker: BudgetTracker
    # What hooks are given about the run.
    facts: dict[str, str] = field(default_factory=dict)
    # For the cases that set none, instead of the suite's.
    timeout_seconds: float | None = None
    on_event: OnEvent | None = None
    # Called with the trial's id before a setup, and with None after its teardown.
    mark_teardown_pending: Callable[[CaseConfig, str | None], Awaitable[None]] = _track_nothing

    async def run(self, case: CaseConfig, number: int, permit: Permit | None = None) -> Trial:
        """Run one trial. A fault of the target, the judge or a hook makes it an `error`, and isn't raised.

        The caller has taken the first attempt from the budget.
        """
        target = self.resources.target_for(case)
        permit = permit or await Permit.take(target)
        client = target.client.for_trial(case)
        answer = Answer(attempts=0)
        if case.teardown:
            await self.mark_teardown_pending(case, answer.trial_id)
        trial = None
        try:
            trial = await self._ask_and_grade(case, number, client, permit, answer)
        finally:
            failure = await self._tear_down(case, answer.trial_id, client, trial)
        return after_failed_hook(trial, failure) if failure else trial

    async def run_case_hook(self, case: CaseConfig, hook: Hook | None, stage: str, trial_id: str) -> None:
        """Run the case's `setup` or `teardown`, if it has one. Raises HookFailed."""
        if hook:
            facts = self.facts | {"hook": stage, "case": case.name, "trial_id": trial_id}
            folder = self.resources.suite.folder_of(case)
            await run_hook(hook, f"the case's {stage}", folder=folder, http=self.resources.http, facts=facts)

    async def _tear_down(
        self, case: CaseConfig, trial_id: str, client: TargetClient, trial: Trial | None
    ) -> str | None:
        """Returns what went wrong, if anything."""
        try:
            # In this task, as only the task that ran an async setup can close what that opened.
            await client.tear_down(trial)
            if case.teardown:
                await uninterrupted(self._run_teardown_hook(case, trial_id))
        except NoVerdict as error:
            return one_line(str(error), 500)
        return None

    async def _run_teardown_hook(self, case: CaseConfig, trial_id: str) -> None:
        try:
            await self.run_case_hook(case, case.teardown, "teardown", trial_id)
        except NoVerdict:
            await self.mark_teardown_pending(case, None)
            raise
        await self.mark_teardown_pending(case, None)

    async def _ask_and_grade(
        self, case: CaseConfig, number: int, client: TargetClient, permit: Permit, answer: Answer
    ) -> Trial:
        judge = None
        try:
            answer.error_source = "hook"
            await self.run_case_hook(case, case.setup, "setup", answer.trial_id)
            await client.set_up()
            answer.error_source = "reply"
            case = case_for_trial(case, answer.trial_id)
            await self._ask(case, client, answer)
            judge = self.resources.judge_for(case)
        except NoVerdict as error:
            answer.problem = str(error) or type(error).__name__
            answer.timed_out = isinstance(error, TimedOut)
            if isinstance(error, Unavailable):
                answer.error_source = "target"
        except Exception as error:
            # One case's surprise must not take the other cases' results with it.
            log.exception("trial.crashed", case=case.name)
            answer.problem = f"evald could not grade this: {type(error).__name__}: {error}"
        finally:
            permit.release()
        trial = await grade(case, answer, number=number, judge=judge, scorer=client.score)
        self.budget_tracker.add_tokens(trial.judge_tokens)
        return trial

    async def _ask(self, case: CaseConfig, client: TargetClient, answer: Answer) -> None:
        target = self.resources.target_for(case)
        settings = self.resources.suite.settings
        attempts = Attempts(
            case=case,
            client=client,
            rate_limiter=target.limits.rate_limiter,
            timeout=case.timeout_seconds or self.timeout_seconds or settings.timeout_seconds,
            on_event=self.on_event,
            answer=answer,
        )
        transcript = await attempts.run(settings.retry, self.budget_tracker)
        if transcript.usage:
            self.budget_tracker.add_tokens(transcript.usage.total)
        if pattern := target.config.tool_error_matches:
            transcript = mark_errors(transcript, pattern)
        answer.transcript = transcript
