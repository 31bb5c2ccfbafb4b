"""Watches the agents that a user's function runs, so that a result that it returns is read with all that happened."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable
from typing import Any, Callable

from . import WATCHING_ADAPTERS, listen_to_all
from .recording import Recording
from .watching import WatchedRun, blocked_run


def _with_what_was_seen(result: Any, recording: Recording) -> Any:
    # Any other reply is the function's own account. The runner holds it against the calls that were reported.
    for adapter in WATCHING_ADAPTERS:
        if adapter.can_read(result, recording):
            return WatchedRun(result, adapter.read(result, recording))
    return result


def _blocked(error: Exception, recording: Recording) -> WatchedRun:
    for adapter in WATCHING_ADAPTERS:
        if reason := adapter.block_reason(error):
            return blocked_run(recording, reason)
    raise error


async def _watched_later(result: Awaitable[Any], recording: Recording) -> Any:
    try:
        with recording.under_way():
            value = await result
    except Exception as error:
        return _blocked(error, recording)
    return _with_what_was_seen(value, recording)


def call_watched(function: Any, call: Callable[[], Any], report_call: Callable[[dict[str, Any]], None] | None) -> Any:
    """Make a call of the function. Returns its result or a `WatchedRun`, or else an awaitable of one of those."""
    if not listen_to_all(function):
        return call()
    recording = Recording(report_call)
    recording.has_own_code = True
    try:
        with recording.under_way():
            result = call()
    except Exception as error:
        return _blocked(error, recording)
    if inspect.isawaitable(result):
        return _watched_later(result, recording)
    return _with_what_was_seen(result, recording)
