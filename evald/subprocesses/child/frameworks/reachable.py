"""Finds the agents that a function's code names, such as the one to which a tool passes a request."""

from __future__ import annotations

import contextlib
import functools
import types
from collections import deque
from collections.abc import Iterator
from typing import Any, Callable

MAX_OBJECTS = 5000
# A larger list or dict holds data, not agents.
MAX_ITEMS = 100
INSTALLED_CODE = ("/lib/python", "site-packages", "<frozen")


def _is_users(file: str | None) -> bool:
    return file is not None and not any(part in file for part in INSTALLED_CODE)


def _names_in(code: types.CodeType) -> set[str]:
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return set(code.co_names).union(*map(_names_in, inner))


def _named_by(function: types.FunctionType) -> Iterator[Any]:
    # A library's function is only a wrapper, whose closure holds the user's.
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # The variable isn't set yet.
            yield cell.cell_contents
    yield vars(function).get("__wrapped__")
    if not _is_users(function.__code__.co_filename):
        return
    names = _names_in(function.__code__)
    for name in sorted(names & function.__globals__.keys()):
        value = function.__globals__[name]
        if not isinstance(value, types.ModuleType):
            yield value
        elif _is_users(vars(value).get("__file__")):
            yield from (vars(value)[attribute] for attribute in sorted(names & vars(value).keys()))


def _parts_of(value: Any) -> list[Any]:
    kind = type(value)
    if kind is types.FunctionType:
        return list(_named_by(value))
    if kind is types.MethodType:
        return [value.__func__, value.__self__]
    if kind is functools.partial:
        return [value.func, *value.args, *value.keywords.values()]
    if kind in (dict, list, tuple):
        return list(value.values() if kind is dict else value) if len(value) <= MAX_ITEMS else []
    methods = [each for each in vars(kind).values() if isinstance(each, types.FunctionType)]
    own_methods = [method for method in methods if _is_users(method.__code__.co_filename)]
    # An object of the user's own class, or a library's callable wrapper.
    if (own_methods or callable(value)) and not issubclass(kind, type):
        with contextlib.suppress(TypeError):  # It has slots.
            return [*own_methods, *vars(value).values()]
    return []


def agents_named_by(code: Any, is_agent: Callable[[Any], bool]) -> list[Any]:
    """The agents in the globals and closures of a function, or a list of them, and of the functions that they name.

    It runs none of that code, so it misses an agent that is made during a run.
    """
    agents = []
    seen: dict[int, Any] = {}
    queue = deque([code])
    while queue and len(seen) < MAX_OBJECTS:
        value = queue.popleft()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if is_agent(value):
            agents.append(value)
        else:
            queue.extend(_parts_of(value))
    return agents


def with_sub_agents(agents: list[Any], sub_agents_of: Callable[[Any], list[Any]]) -> list[Any]:
    """The agents and their sub-agents at any depth, each once, even if they hand back to each other."""
    found: dict[int, Any] = {}
    queue = deque(agents)
    while queue:
        agent = queue.popleft()
        if id(agent) not in found:
            found[id(agent)] = agent
            queue.extend(sub_agents_of(agent))
    return list(found.values())
