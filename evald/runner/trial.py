"""One trial: its hooks, the attempts to get an answer, and the checks on that one transcript."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial

import structlog

from evald.checks import check_locally
from evald.checks.judge import questions_for
from evald.checks.tools import mark_errors
from evald.clock import utc_now
from evald.concurrency import deadline, uninterrupted
from evald.config.case import CaseConfig
from evald.config.hooks import Hook
from evald.errors import NoVerdict, TimedOut, Unavailable
from evald.records.transcript import Transcript
from evald.records.trials import ErrorSource, Trial, Verdict, outcome
from evald.redact import one_line
from evald.runner.budget import BudgetTracker
from evald.runner.hooks import run_hook
from evald.runner.resources import OpenTarget, RunResources
from evald.runner.trial_ids import case_for_trial, new_session_id, new_trial_id
from evald.subprocesses.process import OnEvent
from evald.targets.base import Target, TargetRequest
from evald.transport.limits import RateLimiter
from evald.transport.retry import with_retries

log = structlog.get_logger()


class Permit:
    """A place among a target's concurrent requests. It ends with the answer, so that judging holds none."""

    def __init__(self, slots: asyncio.Semaphore) -> None:
        self._slots: asyncio.Semaphore | None = slots

    @classmethod
    async def take(cls, target: OpenTarget) -> "Permit":
        await target.limits.slots.acquire()
        return cls(target.limits.slots)

    def end(self) -> None:
        if self._slots:
            self._slots.release()
            self._slots = None


@dataclass(slots=True)
class _Attempts:
    count: int = 0
    session_id: str | None = None
    seconds: float = 0.0


class _Stopwatch:
    """An attempt's own time. Keeping to evald's rate limit isn't the agent's time, so it stops for that."""

    def __init__(self, timeout: float, pace: RateLimiter) -> None:
        self._timeout, self._pace, self._began = timeout, pace, time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    async def wait_for_pace(self, clock: asyncio.Timeout) -> None:
        spent = self.seconds
        clock.reschedule(None)
        await self._pace.wait()
        self._began = time.monotonic() - spent
        clock.reschedule(asyncio.get_running_loop().time() + self._timeout - spent)


async def _track_nothing(case: CaseConfig, trial_id: str | None) -> None:
    pass


@dataclass(slots=True, kw_only=True)
class TrialRunner:
    resources: RunResources
    budget_tracker: BudgetTracker
    # What hooks are told of the run.
    facts: dict[str, str] = field(default_factory=dict)
    timeout_seconds: float | None = None
    on_event: OnEvent | None = None
    # Called with the trial's id before a setup, and with None after its teardown.
    mark_teardown_pending: Callable[[CaseConfig, str | None], Awaitable[None]] = _track_nothing

    async def run(self, case: CaseConfig, number: int, permit: Permit | None = None) -> Trial:
        """Never raises for a fault of the target, the judge or a hook. The caller has paid for the first attempt."""
        opened, trial_id = self.resources.target_for(case), new_trial_id()
        permit = permit or await Permit.take(opened)
        target, trial = opened.target.for_trial(case), None
        if not (case.has_hooks or target is not opened.target):
            return await self._graded(case, number, trial_id, target, permit)
        await self.mark_teardown_pending(case, trial_id)
        try:
            trial = await self._graded(case, number, trial_id, target, permit)
        finally:
            fault = await uninterrupted(self._tear_down(case, trial_id, target, trial))
        if fault is None:
            return trial
        # Its fixtures may be left behind, so it can't count as a pass. A wrong answer is still wrong.
        reason = "; ".join(filter(None, [trial.reason, fault]))
        if trial.status == "fail":
            return replace(trial, reason=reason)
        return replace(trial, status="error", reason=reason, error_source=trial.error_source or "hook")

    async def run_case_hook(self, case: CaseConfig, hook: Hook | None, stage: str, trial_id: str) -> None:
        if hook:
            facts = self.facts | {"hook": stage, "case": case.name, "trial_id": trial_id}
            folder = self.resources.suite.folder_of(case)
            await run_hook(hook, f"the case's {stage}", folder=folder, http=self.resources.http, facts=facts)

    async def _tear_down(self, case: CaseConfig, trial_id: str, target: Target, trial: Trial | None) -> str | None:
        fault = None
        try:
            await target.tear_down(trial)
            await self.run_case_hook(case, case.teardown, "teardown", trial_id)
        except NoVerdict as error:
            fault = one_line(str(error), 500)
        await self.mark_teardown_pending(case, None)
        return fault

    async def _graded(self, case: CaseConfig, number: int, trial_id: str, target: Target, permit: Permit) -> Trial:
        started_at, attempts = utc_now(), _Attempts()
        error_source: ErrorSource = "hook"
        transcript, verdicts, judge_tokens, fault = None, list[Verdict](), 0, None
        try:
            await self.run_case_hook(case, case.setup, "setup", trial_id)
            await target.set_up()
            error_source = "reply"
            filled = case_for_trial(case, trial_id)
            transcript = await self._answer(filled, trial_id, target, attempts)
            self.budget_tracker.add_tokens(transcript.usage.total if transcript.usage else 0)
            permit.end()
            verdicts, judge_tokens = await self.grade(filled, transcript, attempts.seconds)
            if scored := await target.score():
                verdicts.append(scored)
            status, reason = outcome(verdicts)
            if any(verdict.passed is None and verdict.check in ("criteria", "accuracy") for verdict in verdicts):
                error_source = "judge"
        except NoVerdict as error:
            status, reason, fault = "error", one_line(str(error), 600), error
            error_source = "target" if isinstance(error, Unavailable) else error_source
        except Exception as error:
            # One case's surprise must not take the other cases' results with it.
            log.exception("trial.crashed", case=case.name)
            status, reason = "error", one_line(f"evald could not grade this: {type(error).__name__}: {error}")
        finally:
            permit.end()
        return Trial(
            number=number,
            trial_id=trial_id,
            status=status,
            reason=reason,
            started_at=started_at,
            duration_seconds=round(attempts.seconds, 4),
            attempts=attempts.count,
            session_id=attempts.session_id,
            transcript=transcript and transcript.sanitized(),
            verdicts=verdicts,
            error_source=error_source if status == "error" else None,
            timed_out=isinstance(fault, TimedOut),
            judge_tokens=judge_tokens,
        )

    async def grade(self, case: CaseConfig, transcript: Transcript, seconds: float) -> tuple[list[Verdict], int]:
        """The verdicts of every check on a transcript, and the tokens that the judge used."""
        verdicts, tokens = check_locally(case, transcript, seconds), 0
        if case.needs_judge:
            if (judge := self.resources.judge_for(case)) is None:
                raise NoVerdict("the case needs a judge, and none is set")
            for question in questions_for(case, transcript):
                judgement = await judge.ask(question)
                verdicts.append(judgement.verdict)
                tokens += judgement.tokens
            self.budget_tracker.add_tokens(tokens)
        return verdicts, tokens

    async def _answer(self, case: CaseConfig, trial_id: str, target: Target, attempts: _Attempts) -> Transcript:
        opened, settings = self.resources.target_for(case), self.resources.suite.settings
        timeout = case.timeout_seconds or self.timeout_seconds or settings.timeout_seconds

        async def attempt() -> Transcript:
            attempts.count += 1
            attempts.session_id = session_id = new_session_id()
            async with target.attempt() as ask:
                await opened.limits.pace.wait()
                watch = _Stopwatch(timeout, opened.limits.pace)
                try:
                    async with deadline(timeout) as clock:
                        request = TargetRequest(
                            case=case.name,
                            inputs=case.input,
                            session_id=session_id,
                            trial_id=trial_id,
                            context=case.context or {},
                            pace=partial(watch.wait_for_pace, clock),
                            on_event=self.on_event,
                        )
                        return await ask(request)
                finally:
                    attempts.seconds = watch.seconds

        transcript = await with_retries(
            attempt,
            attempts=settings.retry.attempts,
            backoff_seconds=settings.retry.backoff_seconds,
            longest_wait=timeout,
            on_timeout=settings.retry.on_timeout,
            may_retry=self.budget_tracker.take_attempt,
        )
        pattern = opened.config.tool_error_matches
        return mark_errors(transcript, pattern) if pattern else transcript
