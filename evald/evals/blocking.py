"""Calls async code from sync code."""

import asyncio
import contextvars
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def _on_new_loop(work: Awaitable[T]) -> T:
    async def main() -> T:
        return await work

    # Unlike asyncio.run, a runner with a factory leaves the thread's current event loop as the user had it.
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        return runner.run(main())


def _in_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def blocking(work: Awaitable[T]) -> T:
    """Run async work to its end from sync code. Inside a running event loop, as in a notebook, it gets a thread."""
    if not _in_event_loop():
        return _on_new_loop(work)
    with ThreadPoolExecutor(1, thread_name_prefix="evald") as thread:
        return thread.submit(contextvars.copy_context().run, _on_new_loop, work).result()
