"""A model behind OpenAI's Chat Completions or Responses API, for which evald runs the tool loop."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from evald.config.targets import OpenAITargetConfig
from evald.errors import NoVerdict, Transient
from evald.formats import openai_chat, openai_responses
from evald.formats.shapes import CallLog, as_text, optional_text, usage_of
from evald.records.transcript import ToolCall, Transcript, Usage, total_usage
from evald.subprocesses.process import Child, ChildPool
from evald.targets.base import Ask, Target, TargetContext, TargetRequest


class _Chat:
    path = "/chat/completions"

    def __init__(self, config: OpenAITargetConfig, tools: list[dict[str, Any]]) -> None:
        self.history: list[Any] = [{"role": "system", "content": config.instructions}] if config.instructions else []
        self.body: dict[str, Any] = {"messages": self.history}
        if tools:
            self.body["tools"] = [{"type": "function", "function": tool} for tool in tools]

    def take(self, reply: Any, calls: CallLog) -> str:
        message = openai_chat.finished_message(reply)
        openai_chat.note_requests(message, calls)
        kept = {key: message[key] for key in ("content", "tool_calls", "reasoning_content") if message.get(key)}
        self.history.append({"role": "assistant", "content": None if "tool_calls" in kept else "", **kept})
        return openai_chat.message_text(message)

    def give(self, call: ToolCall) -> None:
        self.history.append({"role": "tool", "tool_call_id": call.id, "content": as_text(call.result)})


class _Responses:
    path = "/responses"

    def __init__(self, config: OpenAITargetConfig, tools: list[dict[str, Any]]) -> None:
        # The whole history is sent each time, because many compatible servers keep none.
        self.history: list[Any] = []
        self.body: dict[str, Any] = {"input": self.history}
        if config.instructions:
            self.body["instructions"] = config.instructions
        if tools:
            # Responses makes tools strict by default, and Chat Completions doesn't.
            self.body["tools"] = [{"type": "function", "strict": False, **tool} for tool in tools]

    def take(self, reply: Any, calls: CallLog) -> str:
        items = openai_responses.output_items(reply)
        self.history += items
        return openai_responses.note_items(items, calls)

    def give(self, call: ToolCall) -> None:
        self.history.append({"type": "function_call_output", "call_id": call.id, "output": as_text(call.result)})


class OpenAITarget(Target):
    def __init__(self, config: OpenAITargetConfig, target_context: TargetContext) -> None:
        from evald.transport.model import ModelClient

        self._config = config
        self._client = ModelClient(url=config.url, api_key=config.api_key)
        self._tools = {tool.name: tool for tool in config.tools}
        self._offered = [tool.model_dump(include={"name", "description", "parameters"}) for tool in config.tools]
        self._options = config.model_dump(include={"model", "temperature"}, exclude_none=True)
        self._functions = {tool.name: tool.python for tool in config.tools if tool.python}
        paths = [target_context.config_folder, Path.cwd()]
        self._children = ChildPool(python=None, paths=paths, load={"tools": self._functions})

    @asynccontextmanager
    async def attempt(self) -> AsyncIterator[Ask]:
        # One child runs all of an attempt's tools, so that one of them can read what another wrote.
        async with self._children.borrow() if self._functions else nullcontext() as child:
            yield partial(self._ask, child)

    async def _execute(self, child: Child | None, call: ToolCall) -> ToolCall:
        if call.name not in self._tools:
            return replace(call, status="refused", result=f"Error: there is no tool named {call.name}")
        if not isinstance(call.arguments, dict):
            return replace(call, status="error", result="Error: the arguments aren't a JSON object")
        if child is None or call.name not in self._functions:
            return replace(call, status="ok", result=self._tools[call.name].result)
        try:
            result = await child.call("call_tool", name=call.name, arguments=call.arguments)
        except NoVerdict as error:
            if isinstance(error, Transient):
                raise Transient(f"the tool {call.name} failed: {error}", retry_after=error.retry_after) from None
            if not child.idle:
                raise NoVerdict(f"the tool {call.name} failed: {error}") from None
            return replace(call, status="error", result=f"Error: {error}")
        return replace(call, status="ok", result=result)

    async def _ask(self, child: Child | None, request: TargetRequest) -> Transcript:
        api = (_Chat if self._config.api == "chat" else _Responses)(self._config, self._offered)
        made: list[ToolCall] = []
        usages: list[Usage | None] = []
        output, model = "", None
        for text in request.inputs:
            api.history.append({"role": "user", "content": text})
            for _ in range(self._config.max_turns):
                if usages:
                    await request.pace()
                reply, calls = await self._client.post(api.path, self._options | api.body), CallLog()
                output, model = api.take(reply, calls), optional_text(reply.get("model"), "`model`")
                usages.append(usage_of(reply.get("usage")))
                waiting = [call for call in calls.all if call.status == "requested"]
                for call in calls.all:
                    if call.status == "requested":
                        call = await self._execute(child, call)
                        api.give(call)
                    made.append(call)
                if not waiting:
                    break
        return Transcript(output, made, model, total_usage(usages))

    async def tool_names(self) -> list[str]:
        return list(self._tools)

    async def close(self) -> None:
        await asyncio.gather(self._client.close(), self._children.close())
