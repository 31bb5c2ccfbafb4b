"""Describes an exception from users' code, and says whether another attempt might get past it."""

from __future__ import annotations

import traceback
from pathlib import Path
from typing import Any

# By name, because they come from clients that may not be installed: the standard library, openai, anthropic,
# httpx and aiohttp.
CONNECTION_FAULTS = {"ConnectionError", "APIConnectionError", "TransportError", "ClientConnectionError"}


def _http_status(error: BaseException) -> int | None:
    for holder in (error, getattr(error, "response", None)):
        for name in ("status_code", "status"):
            if isinstance(status := getattr(holder, name, None), int) and 400 <= status < 600:
                return status
    return None


def _is_transient(error: BaseException | None) -> bool:
    for _ in range(10):
        if error is None:
            break
        if status := _http_status(error):
            return status in (408, 429) or status >= 500
        if any(cls.__name__ in CONNECTION_FAULTS for cls in type(error).__mro__):
            return True
        error = error.__cause__ or getattr(error, "reason", None) if isinstance(error, Exception) else None
        if not isinstance(error, BaseException):
            break
    return False


def _retry_after(error: BaseException) -> float | None:
    try:
        return float(int(getattr(error, "response", error).headers["retry-after"]))  # type: ignore[union-attr]
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
        return None


def describe_fault(error: BaseException) -> dict[str, Any]:
    message = f"{type(error).__name__}: {error}".rstrip(": ")
    frames = traceback.extract_tb(error.__traceback__)
    own = [
        f for f in frames if not any(part in f.filename for part in ("/subprocesses/child/", "/lib/python", "<frozen"))
    ]
    if own:
        message += f" ({Path(own[-1].filename).name}, line {own[-1].lineno})"
    return {"error": message, "transient": _is_transient(error), "retry_after": _retry_after(error)}
