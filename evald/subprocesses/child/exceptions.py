"""Describes an exception from users' code, and says whether another attempt might get past it."""

from __future__ import annotations

import traceback
from pathlib import Path
from typing import Any

# By name, because they come from clients that may not be installed: the standard library, openai, anthropic,
# httpx and aiohttp.
CONNECTION_FAULTS = {"ConnectionError", "APIConnectionError", "TransportError", "ClientConnectionError"}
MAX_CAUSES = 10
# Parts of the paths of evald itself, of installed packages and of the standard library.
NOT_USERS_CODE = (f"{Path(__file__).parents[2]}/", "/lib/python", "<frozen")


def _http_status(error: BaseException) -> int | None:
    for holder in (error, getattr(error, "response", None)):
        for name in ("status_code", "status"):
            status = getattr(holder, name, None)
            if isinstance(status, int) and 400 <= status < 600:
                return status
    return None


def _is_transient(error: BaseException) -> bool:
    for _ in range(MAX_CAUSES):
        if status := _http_status(error):
            return status in (408, 429) or status >= 500
        if any(cls.__name__ in CONNECTION_FAULTS for cls in type(error).__mro__):
            return True
        # urllib keeps the cause in `reason`.
        cause = error.__cause__ or getattr(error, "reason", None)
        if not (isinstance(error, Exception) and isinstance(cause, BaseException)):
            break
        error = cause
    return False


def _retry_after(error: BaseException) -> float | None:
    try:
        return float(int(getattr(error, "response", error).headers["retry-after"]))  # type: ignore[union-attr]
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
        return None


def describe_exception(error: BaseException) -> dict[str, Any]:
    """The exception as `error` (a message with the user's own file and line), `transient` and `retry_after`."""
    message = f"{type(error).__name__}: {error}".rstrip(": ")
    frames = traceback.extract_tb(error.__traceback__)
    users_frames = [frame for frame in frames if not any(part in frame.filename for part in NOT_USERS_CODE)]
    if users_frames:
        message += f" ({Path(users_frames[-1].filename).name}, line {users_frames[-1].lineno})"
    return {"error": message, "transient": _is_transient(error), "retry_after": _retry_after(error)}
