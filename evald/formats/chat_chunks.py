"""Joins the chunks of a streamed Chat Completions reply into messages."""

from dataclasses import dataclass, field
from typing import Any

from evald.formats.calls import error_in
from evald.formats.endings import STOP_KEYS
from evald.formats.parts import REASONING_KEYS
from evald.formats.shapes import as_text, content_text, mappings, optional_mapping

TOOL_ROLES = ("tool", "function")


@dataclass(slots=True)
class _Call:
    id: Any
    name: str = ""
    arguments: list[str] = field(default_factory=list)

    @property
    def has_all_arguments(self) -> bool:
        return bool(self.arguments) and self.arguments[-1].rstrip().endswith("}")

    def is_other_than(self, id: Any, name: str) -> bool:
        """Some servers give several calls one index, and only a new id or name tells them apart."""
        if not (name and self.name):
            return False
        return id not in (None, self.id) or (self.has_all_arguments and (id is None or name != self.name))


@dataclass(slots=True)
class _Message:
    # The keys that don't come in pieces, such as `role` and `finish_reason`.
    keys: dict[str, Any]
    content: list[Any] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    refusal: list[str] = field(default_factory=list)
    calls: list[_Call] = field(default_factory=list)
    calls_by_index: dict[str, _Call] = field(default_factory=dict)

    def ends_before(self, delta: dict[str, Any]) -> bool:
        """Whether the delta starts another message."""
        if self.keys["role"] in TOOL_ROLES or delta.get("role") in TOOL_ROLES:
            return True
        if any(key in self.keys for key in STOP_KEYS):
            return any(delta.get(key) for key in ("content", "tool_calls", "function_call", *REASONING_KEYS))
        # A service that runs its tools may go on to the answer with no `finish_reason` between.
        return bool(self.calls and self.calls[-1].has_all_arguments and as_text(delta.get("content")).strip())

    def _add_to_call(self, piece: dict[str, Any]) -> None:
        function = optional_mapping(piece.get("function") or piece.get("custom"), "a call's `function`")
        name = as_text(function.get("name"))
        call_id = piece.get("id") or None
        call = self.calls_by_index.get(as_text(piece.get("index")))
        if call is None or call.is_other_than(call_id, name):
            call = self.calls_by_index[as_text(piece.get("index"))] = _Call(call_id)
            self.calls.append(call)
        call.id = call.id or call_id
        if name != call.name:
            call.name += name
        if arguments := as_text(function.get("arguments") or function.get("input")):
            call.arguments.append(arguments)

    def add(self, delta: dict[str, Any]) -> None:
        delta = dict(delta)
        content = delta.pop("content", None)
        self.content += content if isinstance(content, list) else [as_text(content)]
        self.content.append(as_text(optional_mapping(delta.pop("audio", None), "`audio`").get("transcript")))
        thoughts = [delta.pop(key, None) for key in REASONING_KEYS]
        self.reasoning.append(content_text(next(filter(None, thoughts), None)))
        self.refusal.append(as_text(delta.pop("refusal", None)))
        if older := delta.pop("function_call", None):
            self._add_to_call({"function": older})
        for piece in mappings(delta.pop("tool_calls", None), "`tool_calls`"):
            self._add_to_call(piece)
        self.keys |= {key: value for key, value in delta.items() if value not in (None, "")}

    def whole(self) -> dict[str, Any]:
        is_text = all(isinstance(part, str) for part in self.content)
        return self.keys | {
            "content": "".join(self.content) if is_text else [part for part in self.content if part],
            "reasoning": "".join(self.reasoning),
            "refusal": "".join(self.refusal),
            "tool_calls": [
                {"id": call.id, "function": {"name": call.name, "arguments": "".join(call.arguments)}}
                for call in self.calls
            ],
        }


class ChatChunks:
    """Takes the chunks of one stream. A service that runs tools may send several messages, and results among them."""

    def __init__(self) -> None:
        self._messages: list[_Message] = []
        self.model: Any = None

    def take(self, kind: str, chunk: dict[str, Any]) -> bool:
        """Add a chunk. Returns False for any other event, and for a chunk that reports an error."""
        if "choices" not in chunk and chunk.get("object") != "chat.completion.chunk":
            return False
        choices = [choice for choice in mappings(chunk.get("choices"), "`choices`") if not choice.get("index")]
        for choice in choices:
            self._add_choice(choice)
        self.model = chunk.get("model") or self.model
        if chunk.get("usage") and self._messages:
            self._messages[-1].keys["usage"] = chunk["usage"]
        return not error_in(chunk)

    def _add_choice(self, choice: dict[str, Any]) -> None:
        delta = optional_mapping(choice.get("delta", choice.get("message")), "a choice's `delta`")
        last = self._messages[-1] if self._messages else None
        if last is None or last.ends_before(delta):
            last = _Message({"role": "assistant"})
            self._messages.append(last)
        last.add(delta)
        for key in STOP_KEYS:
            # A proxy may add a `stop` of its own after the model's `length`.
            if choice.get(key) and not (key in last.keys and choice[key] == "stop"):
                last.keys[key] = choice[key]
        if error_in(choice):
            last.keys["finish_reason"] = "error"

    def messages(self) -> list[dict[str, Any]]:
        """The messages so far, as a reply that isn't streamed would have them."""
        return [message.whole() for message in self._messages]
