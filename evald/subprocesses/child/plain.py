"""Turns what users' code returns into JSON's types."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from enum import Enum
from typing import Any

MAX_NESTING = 100
MAX_LINE_BYTES = 32 * 2**20
# Tells the exchange from what a wrapper script or a sitecustomize module printed before the child took over.
REPLY_MARK = b"evald-reply "


def to_plain(value: Any, depth: int = 0) -> Any:
    """The value in JSON's types. What has no such form becomes its text."""
    if isinstance(value, Enum):
        value = value.value
    if value is None or isinstance(value, (str, bool, int, float)):
        return value
    if depth >= MAX_NESTING:
        raise ValueError(f"the reply is nested deeper than the limit of {MAX_NESTING} levels")
    if isinstance(value, Mapping):
        return {str(key): to_plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, (list, tuple, set, frozenset)):
        return [to_plain(item, depth + 1) for item in value]
    if not isinstance(value, type):
        if hasattr(value, "model_dump"):
            return to_plain(value.model_dump(), depth)
        if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
            return to_plain(value.tolist(), depth + 1)
        if dataclasses.is_dataclass(value):
            return to_plain({field.name: getattr(value, field.name) for field in dataclasses.fields(value)}, depth)
    return str(value)


def is_a(value: Any, package: str, *class_names: str) -> bool:
    """Whether the value is an instance of one of these classes, without importing their package."""
    return any(
        cls.__name__ in class_names and cls.__module__.partition(".")[0] == package for cls in type(value).__mro__
    )
