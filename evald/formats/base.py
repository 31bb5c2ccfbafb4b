"""What every reply format is."""

from abc import ABC, abstractmethod
from typing import Any

from evald.errors import NoVerdict
from evald.records.transcript import STATUSES, ToolCall, Transcript, Usage
from evald.redact import preview


class ReplyFormat(ABC):
    """One shape of reply. Targets name it in their `format`."""

    @abstractmethod
    def read(self, reply: Any) -> Transcript:
        """Read a reply, which is parsed JSON. Raise NoVerdict unless it shows a finished answer."""

    def read_partial(self, reply: Any) -> Transcript:
        """Read what happened in a run, even in one that failed or paused. It is for showing, and never graded."""
        return self.read(reply)


def _is_call(call: Any) -> bool:
    if not isinstance(call, ToolCall):
        return False
    return isinstance(call.name, str) and call.status in STATUSES and isinstance(call.member, str | None)


def _is_usage(usage: Any) -> bool:
    if not isinstance(usage, Usage):
        return False
    return all(type(count) is int and 0 <= count < 2**40 for count in (usage.input_tokens, usage.output_tokens))


def checked_transcript(value: Any) -> Transcript:
    """The transcript that a plugin returned. Raises NoVerdict if it is something else, which couldn't be stored."""
    if not isinstance(value, Transcript):
        raise NoVerdict(f"the plugin returned a {type(value).__name__}, not a Transcript")
    calls = value.tool_calls
    valid_fields = {
        "output": isinstance(value.output, str),
        "tool_calls": calls is None or (isinstance(calls, list | tuple) and all(map(_is_call, calls))),
        "model": isinstance(value.model, str | None),
        "usage": value.usage is None or _is_usage(value.usage),
    }
    for name, is_valid in valid_fields.items():
        if not is_valid:
            raise NoVerdict(f"the plugin returned a Transcript whose `{name}` is {preview(getattr(value, name), 200)}")
    return value
