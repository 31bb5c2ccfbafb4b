"""A function, an Agno agent or team, or an Upsonic agent, in child processes."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from evald.config.targets import PythonTargetConfig, interpreter_path
from evald.formats import read_reply
from evald.records.transcript import Transcript
from evald.subprocesses.process import Child, ChildPool
from evald.targets.base import Ask, Target, TargetContext, TargetRequest, converse


class PythonTarget(Target):
    def __init__(self, config: PythonTargetConfig, target_context: TargetContext) -> None:
        self._format = config.format
        self._children = ChildPool(
            python=interpreter_path(config.python, target_context.config_folder),
            paths=[target_context.config_folder / config.path, Path.cwd()],
            load={"object": config.object},
        )

    @asynccontextmanager
    async def attempt(self) -> AsyncIterator[Ask]:
        async with self._children.borrow() as child:
            yield partial(self._ask, child)

    async def _ask(self, child: Child, request: TargetRequest) -> Transcript:
        async def say(text: str) -> Transcript:
            answer = await child.call(
                "ask",
                input=text,
                session_id=request.session_id,
                context=request.context,
                stream=request.on_event is not None,
                on_event=request.on_event,
            )
            if answer["format"] == "text":
                return read_reply(
                    self._format, {"output": answer["reply"]} if self._format == "evald" else answer["reply"]
                )
            return read_reply(answer["format"] or self._format, answer["reply"])

        return await converse(request, say)

    async def tool_names(self) -> list[str] | None:
        async with self._children.borrow() as child:
            names: list[str] | None = await child.call("tool_names")
        return names

    async def close(self) -> None:
        await self._children.close()
