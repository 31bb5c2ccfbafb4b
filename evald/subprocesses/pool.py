"""Children that serve one caller at a time, and are kept for the next."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Any

from evald.subprocesses.process import Child


class ChildPool:
    """Children that have the same code loaded. They start on demand, and serve one caller at a time."""

    def __init__(self, *, python: str | None, paths: Sequence[Path], load: dict[str, Any]) -> None:
        self._python = python
        self._paths = paths
        self._load = load
        self._idle: list[Child] = []

    async def take(self) -> Child:
        """An idle child, or a new one."""
        while self._idle:
            child = self._idle.pop()
            if child.idle:
                return child
            await child.kill()
        return await Child.start(python=self._python, paths=self._paths, load=self._load)

    async def give_back(self, child: Child) -> None:
        """Keep the child for the next caller, or kill it if it is still busy."""
        if child.idle:
            self._idle.append(child)
        else:
            await child.kill()

    @contextlib.asynccontextmanager
    async def borrow(self) -> AsyncIterator[Child]:
        """A child for the length of a `with` block."""
        child = await self.take()
        try:
            yield child
        finally:
            await self.give_back(child)

    async def close(self) -> None:
        """End the idle children."""
        children = self._idle
        self._idle = []
        await asyncio.gather(*(child.close() for child in children))
