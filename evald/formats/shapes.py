"""Typed access to untrusted JSON."""

import json
from typing import Any

from evald.errors import NoVerdict
from evald.redact import preview
from evald.transport.replies import load_json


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


def json_in(value: Any) -> Any:
    """The value that a text holds as JSON, or None if it holds none."""
    try:
        return load_json(value) if isinstance(value, str) else None
    except ValueError:
        return None
