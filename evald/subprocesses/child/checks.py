"""Calls users' own checks."""

from __future__ import annotations

import difflib
import inspect
import sys
import traceback
from collections.abc import Awaitable
from pathlib import Path
from typing import Any

from .literals import is_self_contained, texts_in
from .loading import import_object, named_arguments
from .plain import to_plain


def _returned(value: Any) -> dict[str, Any]:
    if value is None and sys.flags.optimize:
        raise RuntimeError("Python skips `assert` under PYTHONOPTIMIZE, so the check must return True or False")
    return {"returned": to_plain(value)}


def _failed_assertion(error: AssertionError) -> dict[str, Any]:
    frames = traceback.extract_tb(error.__traceback__)
    frame = next((each for each in reversed(frames) if "/lib/python" not in each.filename), frames[-1])
    reason = str(error) or frame.line or "an assertion failed"
    return {"returned": {"passed": False, "reason": f"{reason} ({Path(frame.filename).name}, line {frame.lineno})"}}


async def _awaited(result: Awaitable[Any]) -> dict[str, Any]:
    try:
        return _returned(await result)
    except AssertionError as error:
        return _failed_assertion(error)


def _refuse_misspelling(function: Any, arguments: dict[str, Any], own: list[str]) -> None:
    """A parameter would keep its default in silence, if `with` misspelt its name."""
    left_out = [name for name in inspect.signature(function).parameters if name not in arguments]
    for key in own:
        if key not in arguments and (meant := difflib.get_close_matches(key, left_out, 1)):
            raise TypeError(f"it has no parameter `{key}`, which `with` gives. Did you mean `{meant[0]}`?")


class CheckFunctions:
    """Imports each function when it is first asked for. Each public method is an action that evald may ask for."""

    def call_check(self, reference: str, facts: dict[str, Any], own: list[str]) -> Any:
        """Call a function with the facts that it names. `own` are those of `with`. The result is under `returned`."""
        function = import_object(reference)
        arguments = named_arguments(function, facts)
        _refuse_misspelling(function, arguments, own)
        try:
            inspect.signature(function).bind(**arguments)
        except TypeError as error:
            raise TypeError(f"{error}. A check can name {', '.join(facts)}") from None
        try:
            result = function(**arguments)
        except AssertionError as error:
            return _failed_assertion(error)
        return _awaited(result) if inspect.isawaitable(result) else _returned(result)

    def outline_check(self, reference: str, offered: list[str]) -> dict[str, Any]:
        """Those of the offered facts that a function would be given, and the texts that are written in it."""
        function = import_object(reference)
        return {
            "facts": list(named_arguments(function, dict.fromkeys(offered))),
            "texts": texts_in(function),
            "names_its_facts": any(name in inspect.signature(function).parameters for name in offered),
            "is_self_contained": is_self_contained(function),
        }
