"""Runs the async work of one request after another on one event loop."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable
from typing import Any, Callable


class TaskRunner:
    """Runs each request's async work to its end, on one event loop.

    Requests share a task for as long as `keeps_task` says so, because an MCP connection or a context variable that
    a setup opened can be closed only by the task that opened it.
    """

    def __init__(self, keeps_task: Callable[[], bool]) -> None:
        self.loop = asyncio.new_event_loop()
        self._keeps_task = keeps_task
        self._task: asyncio.Task[None] | None = None
        self._next_work: asyncio.Future[Awaitable[Any]] | None = None
        self._outcome: asyncio.Future[tuple[Any, BaseException | None]] = self.loop.create_future()

    def finish(self, work: Awaitable[Any]) -> Any:
        """Run the work, and return its result or raise its exception."""
        outcome = self._outcome = self.loop.create_future()
        if self._next_work is not None and not self._next_work.done():
            self._next_work.set_result(work)
        else:
            self._task = self.loop.create_task(self._serve(work))
            self._task.add_done_callback(self._ended)
        while not outcome.done():
            # sys.exit() in a subtask leaves the loop, and then also reaches whatever awaits that subtask.
            with contextlib.suppress(SystemExit):
                self.loop.run_until_complete(outcome)
        value, error = outcome.result()
        if error is not None:
            raise error
        return value

    def cancel(self) -> None:
        """Cancel the work under way, from any thread. It never reaches a later request."""
        self.loop.call_soon_threadsafe(self._cancel_unless_done, self._outcome)

    def _cancel_unless_done(self, outcome: asyncio.Future[Any]) -> None:
        if self._task and not outcome.done():
            self._task.cancel()

    async def _serve(self, work: Awaitable[Any]) -> None:
        while True:
            try:
                self._outcome.set_result((await work, None))
            except BaseException as error:
                self._outcome.set_result((None, error))
                # Python 3.11 counts cancellations, and this one has been dealt with.
                if self._task and hasattr(self._task, "uncancel"):
                    self._task.uncancel()
            if not self._keeps_task():
                self._task = None
                return
            self._next_work = self.loop.create_future()
            work = await self._next_work

    def _ended(self, task: asyncio.Task[None]) -> None:
        if task is self._task and not self._outcome.done():  # It was cancelled before it took up the work.
            self._outcome.set_result((None, asyncio.CancelledError()))
