"""The `python` target."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import Field

from evald.fields import Concurrency, NonEmptyStr, Reference, Variables
from evald.formats import FORMATS, read_reply, read_turn
from evald.records.transcript import PendingTurn, ToolCall, Transcript
from evald.subprocesses.process import Child, interpreter_path
from evald.subprocesses.sharing import Displaced, Seat, SharingPool
from evald.targets.base import CodeLocation, FormatName
from evald.targets.client import Ask, AskedCase, Conversation, TargetClient, TargetContext
from evald.targets.traceable import TraceableTarget

# After this many, a trial gets a process of its own.
MAX_DISPLACEMENTS = 2


class PythonTarget(TraceableTarget):
    """A function, or an agent object of a supported framework, which runs in child processes."""

    object: Reference
    """The function or the agent, as `module:name`."""
    path: NonEmptyStr = "."
    """The folder to import from, before the working directory. It is relative to evald.yaml."""
    python: NonEmptyStr | None = None
    """The interpreter to run it in, which needs no evald. Default: evald's own."""
    format: FormatName = "evald"
    """The format of what a function returns."""
    env: Variables = Field(default_factory=dict)
    """Environment variables for its processes, beside evald's own."""
    trials_per_process: Concurrency | None = None
    """How many trials may share one process. Default: 16 for an agent of an async framework, and else 1."""

    def code_location(self, config_folder: Path) -> CodeLocation:
        return CodeLocation(interpreter_path(self.python, config_folder), config_folder / self.path)

    def format_name(self) -> str:
        return self.format

    def untraced_blind_spots(self) -> tuple[str, ...]:
        return FORMATS[self.format].blind_spots

    def open_untraced(self, context: TargetContext) -> TargetClient:
        code = self.code_location(context.config_folder)
        share = None if self.trials_per_process is None else self.trials_per_process > 1
        load = {"object": self.object, "share": share, "traced": self.traces is not None}
        start = partial(Child.start, python=code.python, paths=[code.folder, Path.cwd()], load=load, env=self.env)
        return _PythonClient(SharingPool(start, self.trials_per_process), self.format)


def _latest_calls(reports: list[dict[str, Any]]) -> Sequence[ToolCall]:
    """The calls that were reported during a turn, each as it last stood."""
    latest = {report.get("id") or index: report for index, report in enumerate(reports)}
    return read_reply("evald", {"output": "…", "tool_calls": list(latest.values())}).seen_calls


def _with_watched_calls(own_account: Transcript, reports: list[dict[str, Any]]) -> Transcript:
    """A function's own list of calls may leave out a sub-agent's, or list one that raised as clean."""
    if own_account.tool_calls is None or not reports:
        return own_account
    from evald.traces.merging import merged

    watched = [replace(call, id=None) for call in _latest_calls(reports)]
    return replace(own_account, tool_calls=merged(own_account.tool_calls, watched)[0])


class _PythonClient(TargetClient):
    has_processes = True

    def __init__(self, pool: SharingPool, format_name: str, max_seconds: float | None = None) -> None:
        self._pool = pool
        self._format = format_name
        # Of one trial.
        self._max_seconds = max_seconds
        self._displacements = 0
        self._needs_own_process = False

    def for_trial(self, case: AskedCase) -> TargetClient:
        return _PythonClient(self._pool, self._format, case.max_seconds)

    @asynccontextmanager
    async def _seat(self) -> AsyncIterator[Seat]:
        seat = await self._pool.take(alone=self._needs_own_process)
        try:
            yield seat
        except BaseException as error:
            await self._pool.leave(seat, error)
            raise
        await self._pool.leave(seat, None)

    @asynccontextmanager
    async def attempt(self) -> AsyncIterator[Ask]:
        try:
            async with self._seat() as seat:
                yield partial(self._converse, seat)
        except Displaced as displaced:
            self._displacements += 1
            self._needs_own_process = displaced.needs_own_process or self._displacements >= MAX_DISPLACEMENTS
            raise

    async def _converse(self, seat: Seat, conversation: Conversation) -> Transcript:
        say = partial(self._say, seat, conversation)
        try:
            transcript = await conversation.turn_by_turn(say, flush_spans=partial(seat.child.call, "flush_spans"))
        finally:
            seat.child.tell("end_session", session_id=conversation.session_id)
        # The time that a neighbour took from it must not fail its limit.
        if seat.was_held_up and self._max_seconds and conversation.clock() > self._max_seconds:
            raise Displaced(needs_own_process=True)
        return transcript

    async def _say(self, seat: Seat, conversation: Conversation, turn: PendingTurn) -> Transcript:
        reported_calls: list[dict[str, Any]] = []

        def on_event(event: dict[str, Any]) -> None:
            if "call" in event:
                reported_calls.append(event["call"])
            elif conversation.on_event:
                conversation.on_event(event)

        try:
            answer = await seat.call(
                "ask",
                input=turn.input,
                session_id=conversation.session_id,
                context=conversation.context,
                stream=conversation.on_event is not None,
                traceparent=turn.traceparent,
                on_event=on_event,
            )
            transcript = self._read(answer, turn)
            return transcript if answer["format"] else _with_watched_calls(transcript, reported_calls)
        except BaseException:
            # A reply that can't be graded may have shown its calls already.
            if reported_calls and not turn.seen_calls:
                turn.seen_calls[:] = _latest_calls(reported_calls)
            raise

    def _read(self, answer: dict[str, Any], turn: PendingTurn) -> Transcript:
        reply = answer["reply"]
        turn.replies.append(reply)
        if answer["format"] == "text":
            return read_turn(self._format, {"output": reply} if self._format == "evald" else reply, turn)
        return read_turn(answer["format"] or self._format, reply, turn)

    async def tool_names(self) -> list[str] | None:
        async with self._seat() as seat:
            names: list[str] | None = await seat.call("tool_names")
        return names

    async def blind_spots(self) -> list[str]:
        async with self._seat() as seat:
            spots: list[str] = await seat.call("blind_spots")
        return spots

    async def close(self) -> None:
        await self._pool.close()
