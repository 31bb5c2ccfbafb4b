"""Retries after transport faults. A wrong answer is never retried."""

import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type

from evald.errors import TimedOut, Transient, Unavailable

T = TypeVar("T")
MAX_BACKOFF_SECONDS = 60.0
# Any more would only risk an overflow.
MAX_DOUBLINGS = 30


def backoff(failures: int, *, first: float, longest: float) -> float:
    """The seconds to pause after this many failures: `first`, doubled each time up to `longest`, plus jitter."""
    doublings = min(failures - 1, MAX_DOUBLINGS)
    seconds = min(first * 2.0**doublings, longest)
    # The jitter keeps requests that failed together from coming back together.
    return seconds * random.uniform(1, 1.5)


def _last_fault(state: RetryCallState) -> BaseException | None:
    return state.outcome.exception() if state.outcome else None


def _retry_after(state: RetryCallState) -> float:
    """The pause that the server asked for, or 0."""
    fault = _last_fault(state)
    if isinstance(fault, Transient) and fault.retry_after:
        return fault.retry_after
    return 0


async def with_retries(
    attempt: Callable[[], Awaitable[T]],
    *,
    attempts: int,
    backoff_seconds: float,
    longest_wait: float,
    on_timeout: bool = False,
    may_retry: Callable[[], bool] = lambda: True,
) -> T:
    """Call `attempt` up to `attempts` times, for as long as it raises Transient, or TimedOut with `on_timeout`.

    `longest_wait` bounds what a Retry-After may ask for. `may_retry` is called once before each retry.
    """
    retried_faults = (Transient, TimedOut) if on_timeout else (Transient,)
    # Nearly every first attempt succeeds, so it runs without the cost of setting tenacity up.
    try:
        return await attempt()
    except retried_faults as fault:
        first_fault = fault

    def pause(state: RetryCallState) -> float:
        longest = max(backoff_seconds, MAX_BACKOFF_SECONDS)
        own_pause = backoff(state.attempt_number, first=backoff_seconds, longest=longest)
        return max(own_pause, _retry_after(state))

    def should_stop(state: RetryCallState) -> bool:
        if state.attempt_number >= attempts:
            return True
        asked = _retry_after(state)
        if asked > longest_wait:
            too_long = f"Retry-After asks for {asked:.0f} s, more than the {longest_wait:g} s timeout"
            raise Unavailable(f"{_last_fault(state)} ({too_long})")
        return not may_retry()

    retrying = AsyncRetrying(retry=retry_if_exception_type(retried_faults), wait=pause, stop=should_stop, reraise=True)
    async for current in retrying:
        with current:
            if current.retry_state.attempt_number == 1:
                raise first_fault
            return await attempt()
    raise AssertionError("tenacity raises the last fault when it stops")
