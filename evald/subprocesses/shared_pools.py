"""The child processes that a run's checks share."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from evald.concurrency import deadline
from evald.subprocesses.pool import ChildPool

# Of one pool. Without a limit, a run would start a process for every trial under way.
MAX_CHILDREN = 8


class SharedPools:
    """Keeps a pool of children for each kind of work, interpreter and import path. The owner closes it."""

    def __init__(self) -> None:
        self._pools: dict[tuple[object, ...], tuple[ChildPool, asyncio.Semaphore]] = {}

    async def call(
        self, action: str, arguments: dict[str, Any], *, seconds: float, python: str | None, paths: Sequence[Path]
    ) -> Any:
        """Have a child perform an action, and kill it if that takes longer. The wait for a child doesn't count."""
        key = (action, python, *paths)
        if key not in self._pools:
            pool = ChildPool(python=python, paths=paths, load={"service": action})
            self._pools[key] = (pool, asyncio.Semaphore(MAX_CHILDREN))
        pool, slots = self._pools[key]
        async with slots, pool.borrow() as child, deadline(seconds):
            return await child.call(action, **arguments)

    async def close(self) -> None:
        """End the children."""
        await asyncio.gather(*(pool.close() for pool, _ in self._pools.values()))
