"""Time limits and cancellation for async work."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from evald.errors import TimedOut

T = TypeVar("T")


@asynccontextmanager
async def deadline(seconds: float) -> AsyncIterator[asyncio.Timeout]:
    """Put one wall-clock limit on everything inside, and raise TimedOut when it is reached."""
    try:
        async with asyncio.timeout(seconds) as clock:
            yield clock
    except TimeoutError:
        raise TimedOut(seconds) from None


async def uninterrupted(work: Coroutine[Any, Any, T]) -> T:
    """Let the work end before a cancellation takes effect. A second cancellation doesn't wait."""
    task = asyncio.create_task(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.gather(task, return_exceptions=True)
        raise
