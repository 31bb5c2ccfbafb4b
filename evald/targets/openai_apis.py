"""One conversation with a model, as each of OpenAI's two APIs wants it written."""

from abc import ABC, abstractmethod
from typing import Any

from evald.formats import openai_chat, openai_responses
from evald.formats.shapes import CallLog, as_text
from evald.records.transcript import ToolCall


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
    def add_reply(self, reply: Any, calls: CallLog) -> str:
        """Add the model's reply, note the calls that it asks for, and return its text."""

    @abstractmethod
    def add_result(self, call: ToolCall) -> None:
        """Add what a tool returned."""

    @abstractmethod
    def body(self) -> dict[str, Any]:
        """The next request's messages and tools."""


class ChatThread(ModelThread):
    """A conversation over Chat Completions."""

    path = "/chat/completions"

    def add_reply(self, reply: Any, calls: CallLog) -> str:
        message = openai_chat.finished_message(reply)
        openai_chat.note_requests(message, calls)
        kept = {key: message[key] for key in ("content", "tool_calls", "reasoning_content") if message.get(key)}
        no_content = None if "tool_calls" in kept else ""
        self._messages.append({"role": "assistant", "content": no_content, **kept})
        return openai_chat.message_text(message)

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

    def add_reply(self, reply: Any, calls: CallLog) -> str:
        items = openai_responses.output_items(reply)
        self._messages += items
        return openai_responses.note_items(items, calls)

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
