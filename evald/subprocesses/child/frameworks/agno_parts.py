"""Looks into an Agno agent, team or workflow without running it."""

from __future__ import annotations

from typing import Any

from ..plain import is_a
from .reachable import agents_named_by, with_sub_agents

CONTAINERS = ("Workflow", "Steps", "Loop", "Parallel", "Condition", "Router")
# The attributes through which one part holds another, or a function that may name one.
HOLDERS = (
    *("steps", "else_steps", "choices", "selector", "evaluator", "end_condition"),
    *("agent", "team", "workflow", "executor", "members"),
    *("tools", "entrypoint", "pre_hooks", "post_hooks", "reasoning_agent"),
)


def is_workflow(value: Any) -> bool:
    """Whether it is an Agno `Workflow`."""
    return is_a(value, "agno", "Workflow")


def members_of(agent: Any) -> list[Any]:
    """A team's members. Empty where a factory makes them for each run."""
    members = getattr(agent, "members", None)
    return list(members) if isinstance(members, (list, tuple)) else []


def _is_part(value: Any) -> bool:
    return is_a(value, "agno", "Agent", "Team", "Step", "Toolkit", "Function", *CONTAINERS)


def _parts_in(part: Any) -> list[Any]:
    if is_a(part, "agno", "Toolkit"):
        return agents_named_by(list(vars(part).values()), _is_part)
    return agents_named_by([getattr(part, name, None) for name in HOLDERS], _is_part)


def agents_in(target: Any) -> list[Any]:
    """Every agent and team that a run may reach: steps, members, and those that its functions and tools name."""
    return [part for part in with_sub_agents([target], _parts_in) if is_a(part, "agno", "Agent", "Team")]


def _names_in(tool: Any) -> list[str]:
    if is_a(tool, "agno", "Toolkit"):
        return [*tool.functions, *getattr(tool, "async_functions", ())]
    if isinstance(tool, dict):
        return [str(tool.get("function", tool).get("name") or tool.get("type"))]
    return [str(getattr(tool, "name", None) or getattr(tool, "__name__", tool))]


def tool_names(target: Any) -> list[str] | None:
    """The tools of all its agents, or None if it takes a run to tell."""
    if is_workflow(target) and callable(target.steps):
        return None
    names: list[str] = []
    for agent in agents_in(target):
        if callable(agent.tools) or callable(getattr(agent, "members", None)):
            return None
        for tool in agent.tools or ():
            in_tool = _names_in(tool)
            if not in_tool:
                return None  # A toolkit that is empty, as MCPTools is, fills itself when it connects.
            names += in_tool
    return list(dict.fromkeys(names))


def model_keys(agent: Any) -> list[str]:
    """The API keys of its models."""
    if is_workflow(agent):
        return [key for each in agents_in(agent) for key in model_keys(each)]
    key = getattr(getattr(agent, "model", None), "api_key", None)
    keys = [key] if isinstance(key, str) else []
    for member in members_of(agent):
        keys += model_keys(member)
    return keys
