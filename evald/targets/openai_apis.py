"""One conversation with a model, as each of OpenAI's two APIs wants it written."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from typing import Any

from evald.formats import openai_chat, openai_responses
from evald.formats.shapes import as_text, optional_text
from evald.formats.steps import ModelMessage, Step, Tokens
from evald.formats.usage import usage_of
from evald.records.transcript import ToolCall
from evald.transport.model_advice import CHAT_PATH, RESPONSES_PATH

# A request's message has no place for the first three, and OpenAI refuses an empty list of calls.
NOT_SENT_BACK = ("annotations", "audio", "executed_tools", "tool_calls")


def _with_json_arguments(call: dict[str, Any]) -> dict[str, Any]:
    """Some servers write blank arguments, and then can't parse them when they come back."""
    function = call.get("function")
    if isinstance(function, dict) and not as_text(function.get("arguments")).strip():
        return call | {"function": function | {"arguments": "{}"}}
    return call


class ModelThread(ABC):
    """The messages so far. All are sent each time, because many compatible servers keep none."""

    path: str

    def __init__(self, instructions: str | None, tools: list[dict[str, Any]]) -> None:
        self._instructions = instructions
        self._tools = tools
        self._messages: list[Any] = []

    def add_input(self, text: str) -> None:
        """Add what the user says."""
        self._messages.append({"role": "user", "content": text})

    def options_with_defaults(self, options: dict[str, Any]) -> dict[str, Any]:
        """The user's `options`, and any that those make necessary."""
        return options

    @abstractmethod
    def steps(self, reply: dict[str, Any]) -> Iterator[Step]:
        """Read one reply of the model."""

    @abstractmethod
    def add_reply(self, reply: dict[str, Any]) -> None:
        """Add a reply that `steps` has read."""

    @abstractmethod
    def add_result(self, call: ToolCall) -> None:
        """Add what a tool returned."""

    @abstractmethod
    def body(self) -> dict[str, Any]:
        """The next request's messages and tools."""


class ChatThread(ModelThread):
    """A conversation over Chat Completions."""

    path = CHAT_PATH

    def __init__(self, instructions: str | None, tools: list[dict[str, Any]]) -> None:
        super().__init__(instructions, tools)
        # For the calls that came with no id, until their results follow in the same order.
        self._made_up_ids: deque[str] = deque()

    def _with_id(self, call: dict[str, Any]) -> dict[str, Any]:
        """Some servers give a call no id, and still want its result to name one."""
        if call.get("id") not in (None, ""):
            return call
        self._made_up_ids.append(f"call_{len(self._messages)}_{len(self._made_up_ids)}")
        return call | {"id": self._made_up_ids[-1]}

    def steps(self, reply: dict[str, Any]) -> Iterator[Step]:
        return openai_chat.completion_steps(reply)

    def add_reply(self, reply: dict[str, Any]) -> None:
        # Providers want their own keys back, such as signed reasoning, even when they are empty.
        message = reply["choices"][0]["message"]
        kept = {key: value for key, value in message.items() if value is not None and key not in NOT_SENT_BACK}
        if calls := message.get("tool_calls"):
            kept["tool_calls"] = [self._with_id(_with_json_arguments(call)) for call in calls]
        self._messages.append(
            kept | {"role": "assistant", "content": message.get("content") or (None if calls else "")}
        )

    def add_result(self, call: ToolCall) -> None:
        call_id = self._made_up_ids.popleft() if call.id is None and self._made_up_ids else call.id
        self._messages.append({"role": "tool", "tool_call_id": call_id, "content": as_text(call.result)})

    def body(self) -> dict[str, Any]:
        system = [{"role": "system", "content": self._instructions}] if self._instructions else []
        body: dict[str, Any] = {"messages": system + self._messages}
        if self._tools:
            body["tools"] = [{"type": "function", "function": tool} for tool in self._tools]
        return body


class ResponsesThread(ModelThread):
    """A conversation over Responses."""

    path = RESPONSES_PATH

    def options_with_defaults(self, options: dict[str, Any]) -> dict[str, Any]:
        # A server that stores nothing can't find its reasoning by the id, so it must hand over the content.
        return {"include": ["reasoning.encrypted_content"]} | options if options.get("store") is False else options

    def steps(self, reply: dict[str, Any]) -> Iterator[Step]:
        yield ModelMessage(optional_text(reply.get("model"), "`model`"))
        yield from openai_responses.response_steps(reply)
        yield Tokens(usage_of(reply.get("usage")))

    def add_reply(self, reply: dict[str, Any]) -> None:
        self._messages += reply["output"]

    def add_result(self, call: ToolCall) -> None:
        self._messages.append({"type": "function_call_output", "call_id": call.id, "output": as_text(call.result)})

    def body(self) -> dict[str, Any]:
        body: dict[str, Any] = {"input": self._messages}
        if self._instructions:
            body["instructions"] = self._instructions
        if self._tools:
            # Responses makes tools strict by default, and Chat Completions doesn't.
            body["tools"] = [{"type": "function", "strict": False, **tool} for tool in self._tools]
        return body
