"""Says what to do about an `object` that can't be a target."""

from __future__ import annotations

import inspect
from typing import Any

from . import frameworks
from .plain import is_a

FRAMEWORKS = ("agno", "upsonic", "agents", "pydantic_ai", "langgraph", "google")
WRITE_A_FUNCTION = "Name a function that takes the user's text, runs it and returns its answer"


def _is_agent_class(kind: type) -> bool:
    """Whether the class is, or extends, a framework's class of agents."""
    names = ("Agent", "AbstractAgent", "BaseAgent", "Team", "Workflow", "StateGraph", "Runner", "App")
    return any(base.__name__ in names and base.__module__.partition(".")[0] in FRAMEWORKS for base in kind.__mro__)


def _takes_the_text(function: Any) -> bool:
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return True
    try:
        signature.bind_partial("")
    except TypeError:
        return False
    return True


def why_not_callable(value: Any) -> str:
    """What is wrong with an object that is neither an agent nor a function, and what to do."""
    if is_a(value, "langgraph", "StateGraph"):
        return "it is a graph that isn't compiled. Name the result of its `.compile()`"
    if inspect.isawaitable(value):
        return "it is a coroutine, not a function. Name the function without calling it"
    if inspect.ismodule(value):
        return "it is a module, not a function. Name the agent in it, as `package.module:agent`"
    kinds = ", ".join(adapter.agents_in_words for adapter in frameworks.ADAPTERS)
    return f"it is a {type(value).__name__}, not a function or an agent that evald knows ({kinds}). {WRITE_A_FUNCTION}"


def why_not_askable(function: Any) -> str | None:
    """Why a callable can't be given the user's text, if it can't, and what to do."""
    if _takes_the_text(function):
        return None
    return "it has no parameter for the user's text. If it builds an agent, name a variable that holds the result"


def doubt_about(function: Any) -> str | None:
    """Why a callable is unlikely to be meant as a target, if it is, and what to do."""
    if inspect.isclass(function):
        kind = "a class of agents" if _is_agent_class(function) else "a class"
        return f"it is {kind}, which evald would call with the user's text. Name an instance of it, or a function"
    if inspect.ismethod(function) and frameworks.adapter_for_agent(function.__self__):
        return "it is a method of an agent, and so has no session. Name the agent itself"
    return why_not_askable(function)
