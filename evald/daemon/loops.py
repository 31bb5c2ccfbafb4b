"""A step that repeats for as long as the daemon lives."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

import structlog

from evald.store.database import DatabaseUnavailable

log = structlog.get_logger()
RETRY_SECONDS = 1


async def repeat(
    name: str, step: Callable[[], Awaitable[None]], *, every: float, wake: asyncio.Event | None = None
) -> None:
    """Run `step` every so many seconds, and whenever `wake` is set, until cancelled.

    An error in the step doesn't end the loop. It is logged when it starts or changes, and not on every round.
    """
    wake = wake or asyncio.Event()
    last_fault = None
    while True:
        wake.clear()
        try:
            await step()
            if last_fault:
                log.info("part.recovered", part=name)
            last_fault = None
        except Exception as error:
            if repr(error) != last_fault:
                is_unexpected = not isinstance(error, DatabaseUnavailable)
                log.error("part.failed", part=name, error=str(error), exc_info=is_unexpected)
            last_fault = repr(error)
        pause = min(every, RETRY_SECONDS) if last_fault else every
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(pause):
                await wake.wait()
