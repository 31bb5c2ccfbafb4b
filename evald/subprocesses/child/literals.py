"""Finds the texts that are written in a function, such as the words that a check looks for."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator
from itertools import islice
from types import CodeType
from typing import Any

MAX_TEXTS = 50
MAX_TEXT_LENGTH = 200
MAX_DEPTH = 4


def _texts(value: Any, module: dict[str, Any], depth: int) -> Iterator[str]:
    inner: list[Any] = []
    if isinstance(value, str):
        yield value
    elif isinstance(value, re.Pattern):
        inner = [value.pattern]
    elif isinstance(value, CodeType):
        inner = [*value.co_consts, *(module.get(name) for name in value.co_names)]
    elif inspect.isfunction(value) and value.__globals__ is module:
        inner = [value.__code__, value.__defaults__]
    elif isinstance(value, (list, tuple)):
        inner = list(value[:MAX_TEXTS])
    elif isinstance(value, (set, frozenset)):
        inner = sorted(item for item in value if isinstance(item, str))
    for item in inner if depth <= MAX_DEPTH else ():
        yield from _texts(item, module, depth + 1)


def texts_in(function: Any) -> list[str]:
    """The short texts in a function's code, and in the constants and helpers of its module that it names."""
    function = inspect.unwrap(function)
    found = _texts(function, getattr(function, "__globals__", {}), 0)
    short = (text for text in found if text and len(text) <= MAX_TEXT_LENGTH and text != function.__doc__)
    return list(dict.fromkeys(islice(short, MAX_TEXTS)))


def is_self_contained(function: Any) -> bool:
    """Whether a function uses no name but those of its own variables, so that it can't look at a database."""
    if not inspect.isfunction(function) or function.__closure__:
        return False
    code = function.__code__
    return not code.co_names and not any(isinstance(value, CodeType) for value in code.co_consts)
