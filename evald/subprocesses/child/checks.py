"""Calls users' own checks."""

from __future__ import annotations

import inspect
import sys
import traceback
from collections.abc import Awaitable
from pathlib import Path
from typing import Any

from .literals import texts_in
from .loading import import_object, named_arguments
from .plain import to_plain


def _returned(value: Any) -> dict[str, Any]:
    if value is None and sys.flags.optimize:
        raise RuntimeError("Python skips `assert` under PYTHONOPTIMIZE, so the check must return True or False")
    return {"returned": to_plain(value)}


def _failed_assertion(error: AssertionError) -> dict[str, Any]:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    reason = str(error) or frame.line or "an assertion failed"
    return {"returned": {"passed": False, "reason": f"{reason} ({Path(frame.filename).name}, line {frame.lineno})"}}


async def _awaited(result: Awaitable[Any]) -> dict[str, Any]:
    try:
        return _returned(await result)
    except AssertionError as error:
        return _failed_assertion(error)


class CheckFunctions:
    """Imports each function when it is first asked for. Each public method is an action that evald may ask for."""

    def call_check(self, reference: str, facts: dict[str, Any]) -> Any:
        """Call a function with the facts that it names. What it returned is under `returned`."""
        function = import_object(reference)
        arguments = named_arguments(function, facts)
        try:
            inspect.signature(function).bind(**arguments)
        except TypeError as error:
            raise TypeError(f"{error}. A check can name {', '.join(facts)}") from None
        try:
            result = function(**arguments)
        except AssertionError as error:
            return _failed_assertion(error)
        return _awaited(result) if inspect.isawaitable(result) else _returned(result)

    def outline_check(self, reference: str, offered: list[str]) -> dict[str, list[str]]:
        """Those of the offered facts that a function would be given, and the texts that are written in it."""
        function = import_object(reference)
        return {"facts": list(named_arguments(function, dict.fromkeys(offered))), "texts": texts_in(function)}
