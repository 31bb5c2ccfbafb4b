"""The `python` target."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from evald.fields import NonEmptyStr, Reference
from evald.formats import read_turn
from evald.records.transcript import PendingTurn, Transcript
from evald.subprocesses.process import Child, ChildPool, interpreter_path
from evald.targets.base import CodeLocation, FormatName, Target
from evald.targets.client import Ask, Conversation, TargetClient, TargetContext


class PythonTarget(Target):
    """A function, or an agent object of a supported framework, which runs in child processes."""

    object: Reference
    """The function or the agent, as `module:name`."""
    path: NonEmptyStr = "."
    """The folder to import from, before the working directory. It is relative to evald.yaml."""
    python: NonEmptyStr | None = None
    """The interpreter to run it in, which needs no evald. Default: evald's own."""
    format: FormatName = "evald"
    """The format of what a function returns."""

    def code_location(self, config_folder: Path) -> CodeLocation:
        return CodeLocation(interpreter_path(self.python, config_folder), config_folder / self.path)

    def open(self, context: TargetContext) -> TargetClient:
        children = ChildPool(
            python=interpreter_path(self.python, context.config_folder),
            paths=[context.config_folder / self.path, Path.cwd()],
            load={"object": self.object},
        )
        return _PythonClient(children, self.format)


class _PythonClient(TargetClient):
    def __init__(self, children: ChildPool, format_name: str) -> None:
        self._children = children
        self._format = format_name

    @asynccontextmanager
    async def attempt(self) -> AsyncIterator[Ask]:
        async with self._children.borrow() as child:
            yield partial(self._converse, child)

    async def _converse(self, child: Child, conversation: Conversation) -> Transcript:
        async def say(turn: PendingTurn) -> Transcript:
            answer = await child.call(
                "ask",
                input=turn.input,
                session_id=conversation.session_id,
                context=conversation.context,
                stream=conversation.on_event is not None,
                on_event=conversation.on_event,
            )
            reply = answer["reply"]
            if answer["format"] == "text":
                return read_turn(self._format, {"output": reply} if self._format == "evald" else reply, turn)
            return read_turn(answer["format"] or self._format, reply, turn)

        return await conversation.turn_by_turn(say)

    async def tool_names(self) -> list[str] | None:
        async with self._children.borrow() as child:
            names: list[str] | None = await child.call("tool_names")
        return names

    async def close(self) -> None:
        await self._children.close()
