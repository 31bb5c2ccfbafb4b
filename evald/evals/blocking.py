"""Calls async code from sync code."""

import asyncio
import contextvars
import warnings
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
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


def _threads_own_loop() -> asyncio.AbstractEventLoop:
    with warnings.catch_warnings(), suppress(RuntimeError):
        warnings.simplefilter("ignore", DeprecationWarning)
        if not (loop := asyncio.get_event_loop()).is_closed():
            return loop
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    return loop


def blocking_on_kept_loop(work: Awaitable[T]) -> T:
    """As `blocking`, on the loop that the `run_sync` of pydantic-ai and of the Agents SDK use, which stays open.

    A model's client keeps its connections, and they work only on the loop that opened them.
    """
    if _in_event_loop():
        return blocking(work)
    loop = _threads_own_loop()
    task = asyncio.ensure_future(work, loop=loop)
    try:
        return loop.run_until_complete(task)
    finally:
        if task.cancel():  # After Ctrl-C, a teardown may be pending.
            loop.run_until_complete(asyncio.wait([task]))


def blocking(work: Awaitable[T]) -> T:
    """Run async work to its end from sync code. Inside a running event loop, as in a notebook, it gets a thread."""
    if not _in_event_loop():
        return _on_new_loop(work)
    with ThreadPoolExecutor(1, thread_name_prefix="evald") as thread:
        return thread.submit(contextvars.copy_context().run, _on_new_loop, work).result()
