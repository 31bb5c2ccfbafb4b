"""Turns a case's `context` into the object that an agent's tools expect."""

from __future__ import annotations

import dataclasses
import importlib
from typing import Any

from .base import Prompt


class Context(dict):  # type: ignore[type-arg]
    """A context for an agent that names no type for it. Tools may read it by key or by attribute."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"the case's `context` has no `{name}`") from None

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


def context_values(prompt: Prompt) -> dict[str, Any]:
    """The case's `context` with the user's id."""
    return {"user_id": prompt.user_id or prompt.session_id, **prompt.context}


def field_names(kind: Any) -> list[str]:
    """The fields of a dataclass, a pydantic model or a TypedDict. Empty for any other type."""
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    if isinstance(kind, type) and issubclass(kind, dict):
        return list(getattr(kind, "__annotations__", ()))
    return list(getattr(kind, "model_fields", ()))


def _built(kind: Any, values: dict[str, Any]) -> Any:
    pydantic = importlib.import_module("pydantic")  # Each of these frameworks needs it.
    try:
        return pydantic.TypeAdapter(kind).validate_python(values)
    except pydantic.PydanticUserError:  # A field has a type that pydantic doesn't know, such as a client.
        return kind(**values)


def context_as(kind: Any, prompt: Prompt) -> Any:
    """The case's `context` as this type. Raises TypeError if the case gives some of its fields, and they don't fit."""
    values = context_values(prompt)
    if kind in (str, int, float, bool):
        return prompt.context.get("deps")
    names = field_names(kind)
    if not names:
        return Context(values)
    try:
        return _built(kind, {name: values[name] for name in names if name in values})
    except (TypeError, ValueError) as error:
        if not any(name in prompt.context for name in names):
            return Context(values)  # The case may need no tool that reads it.
        raise TypeError(
            f"the case's `context` doesn't make a {kind.__name__}; add its fields, "
            f"or make the target a function that runs the agent and returns its result: {error}"
        ) from None
