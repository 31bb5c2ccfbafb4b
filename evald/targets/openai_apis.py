"""One conversation with a model, as each of OpenAI's two APIs wants it written."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from evald.formats import openai_chat, openai_responses
from evald.formats.shapes import as_text, optional_text
from evald.formats.steps import ModelMessage, Step, Tokens
from evald.formats.usage import usage_of
from evald.records.transcript import ToolCall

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

    path = "/chat/completions"

    def steps(self, reply: dict[str, Any]) -> Iterator[Step]:
        return openai_chat.completion_steps(reply)

    def add_reply(self, reply: dict[str, Any]) -> None:
        # Providers want their own keys back, such as signed reasoning, even when they are empty.
        message = reply["choices"][0]["message"]
        kept = {key: value for key, value in message.items() if value is not None and key not in NOT_SENT_BACK}
        if calls := message.get("tool_calls"):
            kept["tool_calls"] = [_with_json_arguments(call) for call in calls]
        self._messages.append(
            kept | {"role": "assistant", "content": message.get("content") or (None if calls else "")}
        )

    def add_result(self, call: ToolCall) -> None:
        self._messages.append({"role": "tool", "tool_call_id": call.id, "content": as_text(call.result)})

    def body(self) -> dict[str, Any]:
        system = [{"role": "system", "content": self._instructions}] if self._instructions else []
        body: dict[str, Any] = {"messages": system + self._messages}
        if self._tools:
            body["tools"] = [{"type": "function", "function": tool} for tool in self._tools]
        return body


class ResponsesThread(ModelThread):
    """A conversation over Responses."""

    path = "/responses"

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
