"""What the readers share: typed access to untrusted JSON, and the pairing of calls with their results."""

import json
from dataclasses import replace
from typing import Any

from evald.errors import NoVerdict
from evald.records.transcript import CallStatus, ToolCall, Usage
from evald.redact import preview
from evald.transport.replies import load_json

MAX_TOKEN_COUNT = 10**9


class WrongShape(NoVerdict):
    """A reply, or a part of one, isn't what its format says."""


def is_number(value: Any) -> bool:
    """Whether JSON would call it a number, as it wouldn't `true`."""
    return isinstance(value, int | float) and not isinstance(value, bool)


def mapping(value: Any, what: str) -> dict[str, Any]:
    """The value, which must be an object. `what` names it in the error."""
    if not isinstance(value, dict):
        raise WrongShape(f"{what} should be an object, not {preview(value)}")
    return value


def optional_mapping(value: Any, what: str) -> dict[str, Any]:
    """An object, where null stands for an empty one."""
    return {} if value is None else mapping(value, what)


def mappings(value: Any, what: str) -> list[dict[str, Any]]:
    """A list of objects, where null stands for an empty one."""
    if value is None:
        return []
    if not isinstance(value, list):
        raise WrongShape(f"{what} should be a list, not {preview(value)}")
    return [mapping(item, f"each item of {what}") for item in value]


def required(holder: dict[str, Any], key: str) -> Any:
    """The value of a key that must be there, and not be null."""
    if holder.get(key) is None:
        raise WrongShape(f"`{key}` is missing or null; the keys are {preview(list(holder), 120)}")
    return holder[key]


def text(value: Any, what: str) -> str:
    """The value, which must be text."""
    if not isinstance(value, str):
        raise WrongShape(f"{what} should be text, not {preview(value)}")
    return value


def optional_text(value: Any, what: str) -> str | None:
    """Text, or null."""
    return None if value is None else text(value, what)


def as_text(value: Any) -> str:
    """Text as it is, and structured output as JSON."""
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value, ensure_ascii=False)


def content_text(content: Any) -> str:
    """The text of a message whose content is text or a list of parts."""
    if not isinstance(content, list):
        return as_text(content)
    texts = []
    for part in content:
        if isinstance(part, dict):
            part = part.get("text") or part.get("refusal")
        if isinstance(part, str):
            texts.append(part)
    return "".join(texts)


def result_of(content: Any) -> Any:
    """A tool's result: text parts are joined, and anything else is kept whole."""
    if isinstance(content, list) and content:
        kinds = [part.get("type") if isinstance(part, dict) else None for part in content]
        if all(kind in ("text", "input_text", "output_text") for kind in kinds):
            return content_text(content)
    return content


def token_count(usage: dict[str, Any], key: str) -> int:
    """One count of a usage object. It is 0 if it is left out."""
    count = usage.get(key) or 0
    if not is_number(count) or not 0 <= count <= MAX_TOKEN_COUNT:
        raise WrongShape(f"`{key}` should be a count, not {preview(count)}")
    return int(count)


def usage_of(value: Any) -> Usage | None:
    """The tokens in a usage object of either common spelling, or None if it has none."""
    usage = optional_mapping(value, "`usage`")
    for input_key, output_key in (("input_tokens", "output_tokens"), ("prompt_tokens", "completion_tokens")):
        if usage.get(input_key) is not None or usage.get(output_key) is not None:
            return Usage(token_count(usage, input_key), token_count(usage, output_key))
    return None


def tool_call(name: Any, arguments: Any, status: CallStatus, *, id: Any = None, result: Any = None) -> ToolCall:
    """A call from the parts of a reply. Arguments that aren't a JSON object are kept as text, and it isn't clean."""
    if isinstance(arguments, str):
        try:
            parsed = load_json(arguments)
        except ValueError:
            parsed = None
        arguments = parsed if isinstance(parsed, dict) else arguments
    if status == "ok" and not isinstance(arguments, dict):
        status = "error"
    return ToolCall(text(name, "a tool call's name"), arguments, status, result, id=None if id is None else str(id))


class CallLog:
    """Calls in the order of their requests. Each stays `requested` until a result names its id."""

    def __init__(self) -> None:
        self.all: list[ToolCall] = []
        self._waiting: dict[str, list[int]] = {}

    def request(self, name: Any, arguments: Any, id: Any) -> None:
        """Add a call that the model asked for."""
        if id is not None:
            self._waiting.setdefault(str(id), []).append(len(self.all))
        self.all.append(tool_call(name, arguments, "requested", id=id))

    def answer(self, id: Any, result: Any, *, failed: bool = False) -> None:
        """Give a result to the oldest call with that id that has none."""
        waiting = None if id is None else self._waiting.get(str(id))
        if not waiting:
            return
        index = waiting.pop(0)
        call = self.all[index]
        is_clean = not failed and isinstance(call.arguments, dict)
        self.all[index] = replace(call, status="ok" if is_clean else "error", result=result_of(result))
