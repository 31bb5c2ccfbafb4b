"""Gets one trial's answer from a target: each attempt has a new session and a time limit, and some are retried."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from evald.concurrency import deadline
from evald.config.case import CaseConfig
from evald.config.suite import Retry
from evald.errors import NoVerdict, TimedOut
from evald.records.transcript import Transcript
from evald.runner.budget import BudgetTracker
from evald.runner.grading import Answer
from evald.runner.trial_ids import new_session_id
from evald.subprocesses.process import OnEvent
from evald.targets.client import Conversation, TargetClient
from evald.transport.limits import RateLimiter
from evald.transport.retry import with_retries


class _Stopwatch:
    """An attempt's own time. Waiting for evald's rate limit isn't the agent's time, so it stops for that."""

    def __init__(self, timeout: float, rate_limiter: RateLimiter) -> None:
        self._timeout = timeout
        self._rate_limiter = rate_limiter
        self._began = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    async def wait_for_rate_limit(self, clock: asyncio.Timeout) -> None:
        spent = self.seconds
        clock.reschedule(None)
        await self._rate_limiter.wait()
        self._began = time.monotonic() - spent
        clock.reschedule(asyncio.get_running_loop().time() + self._timeout - spent)

    def raise_if_late(self) -> None:
        """An agent in this process can block the event loop, or swallow its cancellation, and so end late."""
        if self.seconds > self._timeout:
            raise TimedOut(self._timeout) from None


@dataclass(frozen=True, slots=True, kw_only=True)
class Attempts:
    """The attempts of one trial. Each notes its session and its time in `answer`."""

    case: CaseConfig
    client: TargetClient
    rate_limiter: RateLimiter
    timeout: float
    on_event: OnEvent | None
    answer: Answer

    async def run(self, retry: Retry, budget_tracker: BudgetTracker) -> Transcript:
        """The first transcript that an attempt gets. Raises NoVerdict if none does."""
        return await with_retries(
            self._attempt,
            attempts=retry.attempts,
            backoff_seconds=retry.backoff_seconds,
            longest_wait=self.timeout,
            on_timeout=retry.on_timeout,
            may_retry=budget_tracker.take_attempt,
        )

    async def _attempt(self) -> Transcript:
        session_id = new_session_id()
        self.answer.attempts += 1
        self.answer.session_id = session_id
        async with self.client.attempt() as ask:
            await self.rate_limiter.wait()
            watch = _Stopwatch(self.timeout, self.rate_limiter)
            try:
                async with deadline(self.timeout) as clock:

                    async def next_input(turns: Sequence[Transcript]) -> str | None:
                        if len(turns) == len(self.case.input):
                            return None
                        if turns:
                            await watch.wait_for_rate_limit(clock)
                        return self.case.input[len(turns)]

                    conversation = Conversation(
                        case=self.case.name,
                        next_input=next_input,
                        session_id=session_id,
                        trial_id=self.answer.trial_id,
                        context=self.case.context or {},
                        wait_for_rate_limit=partial(watch.wait_for_rate_limit, clock),
                        on_event=self.on_event,
                    )
                    transcript = await ask(conversation)
            except NoVerdict:
                watch.raise_if_late()
                raise
            finally:
                self.answer.seconds = watch.seconds
            watch.raise_if_late()
            return transcript
