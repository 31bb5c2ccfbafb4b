"""What a target did in one trial, in one shape for every target."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, get_args

from evald.redact import sanitize, sanitize_value

CallStatus = Literal["ok", "error", "refused", "paused", "requested"]
STATUSES = get_args(CallStatus)


@dataclass(frozen=True, slots=True)
class ToolCall:
    """One request for a tool, and what came of it. Only the status `ok` means that it ran cleanly."""

    name: str
    # A mapping, or the raw text where the model wrote something that isn't a JSON object.
    arguments: Any = None
    status: CallStatus = "ok"
    result: Any = None
    member: str | None = None
    id: str | None = None

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "arguments": self.arguments,
            "status": self.status,
            "result": self.result,
            "member": self.member,
        }

    def sanitized(self) -> "ToolCall":
        """The call as it may be stored."""
        member = self.member and sanitize(self.member)
        return ToolCall(
            sanitize(self.name), sanitize_value(self.arguments), self.status, sanitize_value(self.result), member
        )


@dataclass(frozen=True, slots=True)
class Usage:
    """The tokens that a target reported."""

    input_tokens: int = 0
    output_tokens: int = 0

    @property
    def total(self) -> int:
        return self.input_tokens + self.output_tokens

    def to_json(self) -> dict[str, int]:
        return {"input_tokens": self.input_tokens, "output_tokens": self.output_tokens}


def total_usage(parts: Sequence[Usage | None]) -> Usage | None:
    """The sum of the parts that are known, or None if none is."""
    known = [part for part in parts if part]
    if not known:
        return None
    return Usage(sum(part.input_tokens for part in known), sum(part.output_tokens for part in known))


@dataclass(frozen=True, slots=True)
class Transcript:
    """What a target did in one trial: its answer, its tool calls in order, its model and its tokens."""

    output: str
    # None means that the target doesn't show its calls; an empty sequence means that it made none.
    tool_calls: Sequence[ToolCall] | None = None
    model: str | None = None
    usage: Usage | None = None

    def to_json(self) -> dict[str, Any]:
        return {
            "output": self.output,
            "tool_calls": None if self.tool_calls is None else [call.to_json() for call in self.tool_calls],
            "model": self.model,
            "usage": self.usage and self.usage.to_json(),
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        calls = None if data["tool_calls"] is None else [ToolCall(**call) for call in data["tool_calls"]]
        return cls(data["output"], calls, data["model"], data["usage"] and Usage(**data["usage"]))

    def sanitized(self) -> "Transcript":
        """The transcript as it may be stored."""
        calls = None if self.tool_calls is None else [call.sanitized() for call in self.tool_calls]
        return Transcript(sanitize(self.output), calls, self.model and sanitize(self.model)[:200], self.usage)


def join_turns(turns: Sequence[Transcript]) -> Transcript:
    """One transcript of a conversation: every call once, and the last output."""
    if len(turns) == 1:
        return turns[0]
    calls: list[ToolCall] = []
    places: dict[tuple[str | None, str, str], list[int]] = defaultdict(list)
    for turn in turns:
        seen: Counter[tuple[str | None, str, str]] = Counter()
        for call in turn.tool_calls or ():
            # Some servers number their calls from 1 in every reply, so the id alone doesn't tell a repeat.
            key = (call.id, call.name, repr(call.arguments))
            if call.id is not None and seen[key] < len(places[key]):
                calls[places[key][seen[key]]] = call
            else:
                places[key].append(len(calls))
                calls.append(call)
            seen[key] += 1
    visible = all(turn.tool_calls is not None for turn in turns)
    # A sum with a turn left out could pass a `max_tokens` that the whole is over.
    usage = total_usage([turn.usage for turn in turns]) if all(turn.usage for turn in turns) else None
    return Transcript(turns[-1].output, calls if visible else None, turns[-1].model, usage)
