"""A `module:name` object: an agent, a team, or a function that serves as a target, a tool or a hook."""

from __future__ import annotations

import inspect
from typing import Any

from . import agno_objects, upsonic_objects
from .agno_objects import Emit


def _named(function: Any, offered: dict[str, Any], *, skip: int = 0) -> dict[str, Any]:
    return {name: offered[name] for name in list(inspect.signature(function).parameters)[skip:] if name in offered}


def _labelled(reply: Any) -> dict[str, Any]:
    """The reply, with its format where the type of the object tells it."""
    if agno_objects.is_run(reply):
        return {"format": "agno", "reply": agno_objects.dump_run(reply)}
    if upsonic_objects.is_task(reply):
        return {"format": "upsonic", "reply": upsonic_objects.dump_task(reply)}
    if isinstance(reply, str):
        return {"format": "text", "reply": reply}
    return {"format": None, "reply": reply}


async def _labelled_later(reply: Any) -> dict[str, Any]:
    return _labelled(await reply)


class LoadedTarget:
    """Each method is an action of the exchange. It may return an awaitable, which the server completes."""

    def __init__(self, subject: Any, emit: Emit) -> None:
        if not (callable(subject) or agno_objects.is_runnable(subject) or upsonic_objects.is_runnable(subject)):
            raise TypeError(f"it is a {type(subject).__name__}, not a function, Agno Agent or Team, or Upsonic Agent")
        self._subject, self._emit = subject, emit

    def ask(self, input: str, session_id: str, context: dict[str, Any], stream: bool) -> Any:
        user_id = str(context.get("user_id", session_id))
        if agno_objects.is_runnable(self._subject):
            rest = {key: value for key, value in context.items() if key != "user_id"}
            run = agno_objects.run_agent(
                self._subject,
                input,
                self._emit if stream else None,
                session_id=session_id,
                user_id=user_id,
                dependencies=rest or None,
            )
            return _labelled_later(run)
        if upsonic_objects.is_runnable(self._subject):
            return self._ask_upsonic(input, session_id, user_id)
        reply = self._subject(input, **_named(self._subject, {"session_id": session_id, "context": context}, skip=1))
        return _labelled_later(reply) if inspect.isawaitable(reply) else _labelled(reply)

    async def _ask_upsonic(self, input: str, session_id: str, user_id: str) -> dict[str, Any]:
        reply = await upsonic_objects.run_agent(self._subject, input, session_id, user_id)
        return {"format": "upsonic", "reply": reply}

    def call_hook(self, facts: dict[str, Any]) -> Any:
        kinds = [parameter.kind for parameter in inspect.signature(self._subject).parameters.values()]
        outcome = self._subject(**(facts if inspect.Parameter.VAR_KEYWORD in kinds else _named(self._subject, facts)))
        return outcome if inspect.isawaitable(outcome) else None

    def tool_names(self) -> list[str] | None:
        return agno_objects.tool_names(self._subject) if agno_objects.is_runnable(self._subject) else None


class Toolbox:
    """The Python tools of an `openai` target."""

    def __init__(self, functions: dict[str, Any]) -> None:
        for name, function in functions.items():
            if not callable(function):
                raise TypeError(f"the tool {name} is a {type(function).__name__}, not a function")
        self._functions = functions

    def call_tool(self, name: str, arguments: dict[str, Any]) -> Any:
        return self._functions[name](**arguments)
