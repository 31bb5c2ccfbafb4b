"""How many requests may be under way, and how fast they may start."""

import asyncio
import time


class RateLimiter:
    """Spaces the starts of requests evenly. A token bucket would spend a minute's allowance at once."""

    def __init__(self, per_minute: float | None) -> None:
        self._gap = 60 / per_minute if per_minute else 0.0
        self._next = 0.0
        self._queue = asyncio.Lock()

    async def wait(self) -> None:
        """Return when the next request may start."""
        if self._gap:
            async with self._queue:
                await asyncio.sleep(self._next - time.monotonic())
                self._next = time.monotonic() + self._gap


class Limits:
    """The concurrency limit and the rate limit of one target or judge."""

    def __init__(self, *, concurrency: int, requests_per_minute: float | None) -> None:
        self.slots = asyncio.Semaphore(concurrency)
        self.rate_limiter = RateLimiter(requests_per_minute)
