"""What a child loads from `module:name`: an agent, or a function that serves as a target, a tool or a hook.

Each public method is an action that evald may ask for. It may return an awaitable, which the server completes.
"""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable
from functools import partial
from typing import Any, Callable

from . import frameworks
from .forks import end_if_forked
from .frameworks.base import Emit, Prompt
from .frameworks.functions import call_watched
from .frameworks.watching import WatchedRun, WatchingAdapter
from .kinds import doubt_about, why_not_askable, why_not_callable
from .loading import named_arguments

ONLY_ITS_REPLY = (
    "A function shows what it returns, so a cut-off answer or a pause can look like an answer: "
    "return its framework's own result, or use `traces`."
)
ELSEWHERE = "The calls of an agent in another process or service leave no sign: use `traces`."


def _with_format(result: Any) -> dict[str, Any]:
    """The reply, and its format if the type of the result tells it."""
    if isinstance(result, WatchedRun):
        return {"format": "evald", "reply": result.reply}
    if adapter := frameworks.adapter_for_result(result):
        return {"format": adapter.format, "reply": adapter.reply_of(result)}
    return {"format": "text" if isinstance(result, str) else None, "reply": result}


async def _with_format_later(result: Awaitable[Any]) -> dict[str, Any]:
    return _with_format(await result)


async def _in_thread(call: Callable[[], Any]) -> Any:
    def call_once() -> Any:
        # A forked copy has this thread alone, so it would never get back to the server.
        try:
            result = call()
        except BaseException as error:
            end_if_forked(error)
            raise
        end_if_forked(None)
        return result

    result = await asyncio.to_thread(call_once)
    return await result if inspect.isawaitable(result) else result


def _if_false(result: Any) -> bool | None:
    return False if result is False else None


async def _if_false_later(result: Awaitable[Any]) -> bool | None:
    return _if_false(await result)


class LoadedTarget:
    """The agent or the function of a `python` target, or the function of a hook."""

    def __init__(self, loaded: Any, *, share: bool | None) -> None:
        """`share` says whether it is asked by several trials at once. None leaves that to its framework's adapter."""
        self._adapter = frameworks.adapter_for_agent(loaded)
        if self._adapter is None and not callable(loaded):
            raise TypeError(why_not_callable(loaded))
        self._loaded = loaded
        if isinstance(self._adapter, WatchingAdapter):
            frameworks.listen_to_all(loaded)  # Now, so that it isn't on the first trial's clock.
        by_default = self._adapter is not None and self._adapter.can_share_process(loaded)
        self.is_shared = by_default if share is None else share

    def ask(self, input: str, session_id: str, context: dict[str, Any], stream: bool, emit: Emit) -> Any:
        """Put one input to it."""
        if self._adapter:
            user_id = str(context.pop("user_id", session_id))
            prompt = Prompt(input, session_id, user_id, context, report_call=lambda call: emit({"call": call}))
            result = self._adapter.run(self._loaded, prompt, emit if stream else None)
        else:
            if problem := why_not_askable(self._loaded):
                raise TypeError(f"the target's `object` can't be asked: {problem}")
            offered = {"session_id": session_id, "context": context}
            after_input = list(inspect.signature(self._loaded).parameters)[1:]
            call = partial(self._loaded, input, **{name: offered[name] for name in after_input if name in offered})
            if self.is_shared and not inspect.iscoroutinefunction(self._loaded):
                call = partial(_in_thread, call)
            result = call_watched(self._loaded, call, lambda call: emit({"call": call}))
        return _with_format_later(result) if inspect.isawaitable(result) else _with_format(result)

    def end_session(self, session_id: str) -> None:
        """Forget a conversation that is over."""
        if self._adapter:
            self._adapter.end_session(self._loaded, session_id)

    def call_hook(self, facts: dict[str, Any]) -> Any:
        """Call it as a hook, with the facts that it names. Of its result, only False is passed on."""
        result = self._loaded(**named_arguments(self._loaded, facts))
        return _if_false_later(result) if inspect.isawaitable(result) else _if_false(result)

    def blind_spots(self) -> list[str]:
        """What leaves no sign of it, and the cure."""
        return [*(self._adapter.blind_spots if self._adapter else [ONLY_ITS_REPLY]), ELSEWHERE]

    def doubt(self) -> str | None:
        """Why it is unlikely to be meant as a target, if it is."""
        return None if self._adapter else doubt_about(self._loaded)

    def tool_names(self) -> list[str] | None:
        """Its tools, if it can list them."""
        return frameworks.tool_names(self._loaded)


class LoadedTools:
    """The Python tools of an `openai` target."""

    def __init__(self, functions: dict[str, Any]) -> None:
        for name, function in functions.items():
            if not callable(function):
                raise TypeError(f"the tool {name} is a {type(function).__name__}, not a function")
        self._functions = functions

    def call_tool(self, name: str, arguments: dict[str, Any]) -> Any:
        """Run one of them."""
        return self._functions[name](**arguments)
