"""Lets the trials of an async agent share a few processes, without blaming one for what another does there."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

from evald.errors import NoVerdict, TimedOut
from evald.subprocesses.process import Child, OnEvent, Request

DEFAULT_TRIALS_PER_PROCESS = 16


class Displaced(NoVerdict):
    """An attempt was spoiled by another trial in its process, or may have been. It is made again, and doesn't count."""

    def __init__(self, *, needs_own_process: bool) -> None:
        super().__init__("another trial stopped the process that it ran in")
        self.needs_own_process = needs_own_process


@dataclass(slots=True, eq=False)
class _Process:
    starting: asyncio.Task[Child]
    seats: list["Seat"] = field(default_factory=list)
    is_private: bool = False
    # It takes no more trials, and is killed after its last. A cancelled agent's tool may still run in a thread.
    is_retired: bool = False
    # Whether it was killed for a trial that is known.
    has_culprit: bool = False

    @property
    def child(self) -> Child | None:
        """None until it has started."""
        has_started = self.starting.done() and not self.starting.cancelled() and not self.starting.exception()
        return self.starting.result() if has_started else None

    @property
    def is_usable(self) -> bool:
        return not self.is_retired and (not self.starting.done() or (self.child is not None and self.child.is_alive))


@dataclass(slots=True, eq=False)
class Seat:
    """One attempt's place in a process, which it keeps for all its turns."""

    process: _Process
    had_neighbours: bool = False
    requests: list[Request] = field(default_factory=list)

    @property
    def child(self) -> Child:
        return self.process.starting.result()

    @property
    def was_held_up(self) -> bool:
        """Whether another trial blocked the process while this one was waiting for it."""
        return any(request.was_held_up for request in self.requests)

    async def call(self, action: str, *, on_event: OnEvent | None = None, **arguments: Any) -> Any:
        """Have the process perform an action, and return the result."""
        request = self.child.send(action, on_event=on_event, **arguments)
        request.was_held_up = self.child.blocked_by is not None
        self.requests.append(request)
        return await request.result()


class SharingPool:
    """The processes of one target. With no `trials_per_process`, the first to start says whether they can be shared."""

    def __init__(self, start: Callable[[], Coroutine[Any, Any, Child]], trials_per_process: int | None) -> None:
        self._start = start
        self._capacity = trials_per_process
        self._processes: list[_Process] = []

    async def take(self, *, alone: bool = False) -> Seat:
        """A seat in a process that has started. Raises Unavailable if it doesn't start."""
        if self._capacity is None:
            # So many processes are needed whether they can be shared or not, and they import side by side.
            starting = (each for each in self._processes if len(each.seats) < DEFAULT_TRIALS_PER_PROCESS)
            first = await self._sit(next(starting, None) or self._new_process())
            self._capacity = DEFAULT_TRIALS_PER_PROCESS if first.child.is_shared else 1
            first.process.seats.remove(first)
        await self._clear_away()
        room = 1 if alone else self._capacity
        free = [each for each in self._processes if each.is_usable and not each.is_private and len(each.seats) < room]
        process = min(free, key=lambda each: len(each.seats)) if free else self._new_process()
        process.is_private = alone
        return await self._sit(process)

    def _new_process(self) -> _Process:
        self._processes.append(_Process(asyncio.create_task(self._start())))
        return self._processes[-1]

    async def _sit(self, process: _Process) -> Seat:
        seat = Seat(process)
        process.seats.append(seat)
        try:
            await asyncio.shield(process.starting)
        except BaseException:
            process.seats.remove(seat)
            process.is_retired = process.is_retired or not process.seats
            await self._clear_away()
            raise
        if self._capacity is not None and len(process.seats) > 1:
            for each in process.seats:
                each.had_neighbours = True
        return seat

    async def leave(self, seat: Seat, error: BaseException | None) -> None:
        """Give a seat back, after the attempt ended with that error. Raises Displaced if it isn't to blame."""
        process = seat.process
        try:
            if seat.requests and not seat.requests[-1].done.is_set():
                process.is_retired = True
            timed_out = isinstance(error, TimedOut) and bool(seat.requests)
            lost_its_process = isinstance(error, NoVerdict) and any(each.lost_its_process for each in seat.requests)
            if seat.had_neighbours and (timed_out or lost_its_process):
                await self._find_blame(seat, timed_out=timed_out)
        finally:
            process.seats.remove(seat)
            process.is_private = False
            await self._clear_away()

    async def _find_blame(self, seat: Seat, *, timed_out: bool) -> None:
        """Stop the attempt, and return if it is to blame. Where that isn't known, a process of its own will show."""
        child = seat.child
        request = seat.requests[-1]
        if timed_out and not request.done.is_set() and not await child.cancel(request) and child.is_alive:
            seat.process.has_culprit = child.blocked_by is not None or request.cancel_was_received
            await child.kill()
        is_blocker = child.blocked_by == request.id
        if timed_out and not seat.was_held_up and (is_blocker or request.cancel_was_received or child.is_alive):
            return
        is_cleared = seat.was_held_up or seat.process.has_culprit
        raise Displaced(needs_own_process=is_blocker or not is_cleared)

    async def _clear_away(self) -> None:
        spent = [each for each in self._processes if not each.is_usable and not each.seats]
        self._processes = [each for each in self._processes if each not in spent]
        for process in spent:
            await _end(process, Child.kill)

    async def close(self) -> None:
        """End the processes."""
        processes = self._processes
        self._processes = []
        await asyncio.gather(*(_end(process, Child.close) for process in processes))


async def _end(process: _Process, how: Callable[[Child], Awaitable[None]]) -> None:
    process.starting.cancel()
    await asyncio.wait([process.starting])
    if process.child:
        await how(process.child)
