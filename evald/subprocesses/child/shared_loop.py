"""Runs many requests at once on one event loop, and finds out which of them blocks it."""

from __future__ import annotations

import asyncio
import contextlib
import gc
import threading
import time
import weakref
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, Callable

BEAT_SECONDS = 0.05
# A loop that is this late is blocked, and not just busy.
BLOCKED_SECONDS = 0.25
# For sync tools and functions. Python's default is a few more than the cores, which would make trials queue.
MAX_THREADS = 1000
GC_THRESHOLD = 20_000

_request_id: ContextVar[int | None] = ContextVar("request_id", default=None)


class SharedLoop:
    """An event loop on the main thread. `notify` is told which request blocks it, and when one is being cancelled."""

    def __init__(self, loop: asyncio.AbstractEventLoop, notify: Callable[[dict[str, Any]], None]) -> None:
        self._loop = loop
        self._notify = notify
        self._requests: dict[int, asyncio.Task[None]] = {}
        # The request that each task works for, however deep the agent nests them.
        self._owners: weakref.WeakKeyDictionary[Any, int | None] = weakref.WeakKeyDictionary()
        self._last_beat = time.monotonic()
        self._stopped: asyncio.Future[None] = loop.create_future()

    def run(self) -> None:
        """Serve until `stop`."""
        # What the imports made lives to the end, and each run makes many objects that are soon freed anyway.
        gc.freeze()
        gc.set_threshold(GC_THRESHOLD)
        self._loop.set_task_factory(self._owned_task)
        self._loop.set_default_executor(ThreadPoolExecutor(MAX_THREADS))
        self._beat()
        threading.Thread(target=self._watch, daemon=True).start()
        while not self._stopped.done():
            # sys.exit() in a subtask leaves the loop, and then also reaches whatever awaits that subtask.
            with contextlib.suppress(SystemExit):
                self._loop.run_until_complete(self._stopped)

    def start(self, request_id: int, work: Callable[[], Awaitable[None]]) -> None:
        """Begin a request, from any thread."""
        self._loop.call_soon_threadsafe(self._start, request_id, work)

    def cancel(self, request_id: int) -> None:
        """Cancel a request, from any thread."""
        self._loop.call_soon_threadsafe(self._cancel, request_id)

    def stop(self) -> None:
        """End `run`, from any thread."""
        self._loop.call_soon_threadsafe(self._stop)

    def _stop(self) -> None:
        if not self._stopped.done():
            self._stopped.set_result(None)

    def _owned_task(self, loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> asyncio.Task[Any]:
        task = asyncio.Task(coroutine, loop=loop, **options)
        self._owners[task] = _request_id.get()
        return task

    def _start(self, request_id: int, work: Callable[[], Awaitable[None]]) -> None:
        async def serve() -> None:
            try:
                await work()
            finally:
                self._requests.pop(request_id, None)

        _request_id.set(request_id)  # Each callback has a context of its own, which the task inherits.
        self._requests[request_id] = self._loop.create_task(serve())

    def _cancel(self, request_id: int) -> None:
        self._notify({"cancelling": request_id})
        if task := self._requests.get(request_id):
            # Soon, because a task that hasn't begun would be cancelled without a reply.
            self._loop.call_soon(task.cancel)

    def _beat(self) -> None:
        self._last_beat = time.monotonic()
        self._loop.call_later(BEAT_SECONDS, self._beat)

    def _watch(self) -> None:
        reported = None
        while True:
            time.sleep(BEAT_SECONDS)
            is_blocked = time.monotonic() - self._last_beat > BLOCKED_SECONDS
            task = asyncio.current_task(self._loop) if is_blocked else None
            blocker = self._owners.get(task) if task else None
            if blocker != reported:
                self._notify({"blocked_by": blocker})
                reported = blocker
