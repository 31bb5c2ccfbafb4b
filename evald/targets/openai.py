"""The `openai` target."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from evald.errors import NoVerdict, Transient
from evald.fields import ConfigModel, Count, InvalidValue, Name, NonEmptyStr, Reference, Secret, Text, lowercase
from evald.formats.builder import TurnBuilder, whole_steps
from evald.formats.calls import is_failed_mcp_result
from evald.formats.steps import End
from evald.records.transcript import PendingTurn, ToolCall, Transcript
from evald.subprocesses.pool import ChildPool
from evald.subprocesses.process import Child
from evald.targets.base import Target
from evald.targets.client import Ask, Conversation, TargetClient, TargetContext
from evald.targets.openai_apis import ChatThread, ModelThread, ResponsesThread


class ToolConfig(ConfigModel):
    """A tool that the model is offered. It has either a fixed `result` or a `python` function."""

    name: Name
    """The name that the model calls it by."""
    description: Text = ""
    """What the model is told that it does."""
    parameters: dict[str, Any] = Field(default_factory=lambda: {"type": "object", "properties": {}})
    """A JSON Schema of its arguments."""
    result: Any = None
    """What every call returns."""
    python: Reference | None = None
    """A function, as `module:name`, that gets the arguments by name."""

    @model_validator(mode="after")
    def _has_one_behaviour(self) -> Self:
        if ("result" in self.model_fields_set) == (self.python is not None):
            raise InvalidValue(f"needs exactly one of `result` and `python` for {self.name}", "Give a fixed `result`.")
        return self


class OpenAITarget(Target):
    """A model behind OpenAI's Chat Completions or Responses API, for which evald runs the tool loop."""

    model: NonEmptyStr
    """The model's id."""
    url: str | None = None
    """The base URL of any compatible server. Default: OPENAI_BASE_URL, else OpenAI."""
    api_key: Secret | None = None
    """The server's key. Default: OPENAI_API_KEY, which goes only to OpenAI or to OPENAI_BASE_URL."""
    api: Annotated[Literal["chat", "responses"], BeforeValidator(lowercase)] = "chat"
    """Which API to call: Chat Completions or Responses."""
    instructions: Text | None = None
    """The system prompt."""
    tools: tuple[ToolConfig, ...] = ()
    """The tools that the model is offered."""
    max_turns: Count = 10
    """The most model calls for each input. The trial is then graded on its calls, and has no answer."""
    temperature: float | None = None
    """Sent only if it is set."""

    @field_validator("tools")
    @classmethod
    def _names_differ(cls, tools: tuple[ToolConfig, ...]) -> tuple[ToolConfig, ...]:
        if len({tool.name for tool in tools}) < len(tools):
            raise InvalidValue("has two tools with one name", "Rename one of them.")
        return tools

    def configured_model(self) -> str:
        return self.model

    def open(self, context: TargetContext) -> TargetClient:
        return _ToolLoop(self, context)


class _ToolLoop(TargetClient):
    """Calls the model and runs the tools that it asks for, until it answers."""

    def __init__(self, target: OpenAITarget, context: TargetContext) -> None:
        from evald.transport.model import ModelClient

        self._target = target
        self._client = ModelClient(url=target.url, api_key=target.api_key)
        self._tools = {tool.name: tool for tool in target.tools}
        self._offered = [tool.model_dump(include={"name", "description", "parameters"}) for tool in target.tools]
        self._options = target.model_dump(include={"model", "temperature"}, exclude_none=True)
        self._functions = {tool.name: tool.python for tool in target.tools if tool.python}
        paths = [context.config_folder, Path.cwd()]
        self._children = ChildPool(python=None, paths=paths, load={"tools": self._functions})

    @asynccontextmanager
    async def attempt(self) -> AsyncIterator[Ask]:
        # One child runs all of an attempt's tools, so that one of them can read what another wrote.
        borrowing = self._children.borrow() if self._functions else nullcontext()
        async with borrowing as child:
            yield partial(self._converse, child)

    async def _execute(self, child: Child | None, call: ToolCall) -> ToolCall:
        if call.name not in self._tools:
            return replace(call, status="refused", result=f"Error: there is no tool named {call.name}")
        if not isinstance(call.arguments, dict):
            return replace(call, status="error", result="Error: the arguments aren't a JSON object")
        if child is None or call.name not in self._functions:
            return replace(call, status="ok", result=self._tools[call.name].result)
        try:
            result = await child.call("call_tool", name=call.name, arguments=call.arguments)
        except Transient as error:
            raise Transient(f"the tool {call.name} failed: {error}", retry_after=error.retry_after) from None
        except NoVerdict as error:
            if not child.idle:
                raise NoVerdict(f"the tool {call.name} failed: {error}") from None
            return replace(call, status="error", result=f"Error: {error}")
        return replace(call, status="error" if is_failed_mcp_result(result) else "ok", result=result)

    async def _converse(self, child: Child | None, conversation: Conversation) -> Transcript:
        thread_class = ChatThread if self._target.api == "chat" else ResponsesThread
        thread = thread_class(self._target.instructions, self._offered)
        return await conversation.turn_by_turn(partial(self._say, child, thread, conversation))

    async def _say(
        self, child: Child | None, thread: ModelThread, conversation: Conversation, turn: PendingTurn
    ) -> Transcript:
        builder = TurnBuilder(tools=self._tools)
        thread.add_input(turn.input)
        for number in range(self._target.max_turns):
            if number:
                await conversation.wait_for_rate_limit()
            first_new = len(builder.calls.all)
            reply = await self._client.post(thread.path, self._options | thread.body())
            for step in whole_steps(thread.steps, reply):
                builder.add(step)
            # A call counts from the moment that it is asked for, whatever becomes of the turn.
            turn.seen_calls[:] = builder.calls.all
            if builder.fault():
                break
            thread.add_reply(reply)
            if not await self._run_calls(child, thread, builder, first_new, turn):
                break
        else:
            limit = self._target.max_turns
            builder.add(End("unanswered", f"the model was still calling tools at `max_turns`, which is {limit}"))
        return builder.reading().for_grading(turn)

    async def _run_calls(
        self, child: Child | None, thread: ModelThread, builder: TurnBuilder, first: int, turn: PendingTurn
    ) -> bool:
        """Run the calls that the latest reply asks for. Returns whether the model is to be asked again."""
        calls = builder.calls.all
        requested = [index for index in range(first, len(calls)) if calls[index].status == "requested"]
        ending = builder.ending()
        is_interrupted = ending is not None and ending.ends != "unanswered"
        for index in requested:
            if is_interrupted:
                # A server refuses the next turn while a call has no result.
                thread.add_result(replace(calls[index], result="Error: the call was not run"))
            else:
                calls[index] = await self._execute(child, calls[index])
                turn.seen_calls[index] = calls[index]
                thread.add_result(calls[index])
        return bool(requested) and not is_interrupted

    async def tool_names(self) -> list[str]:
        return list(self._tools)

    async def close(self) -> None:
        await asyncio.gather(self._client.close(), self._children.close())
