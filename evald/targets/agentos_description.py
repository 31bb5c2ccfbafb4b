"""Reads what an AgentOS says of an agent, a team or a workflow."""

from collections.abc import Iterator
from typing import Any

from evald.formats.shapes import as_text, mappings, optional_mapping
from evald.redact import one_line

Description = dict[str, Any]


def _steps_in(description: Description) -> Iterator[Description]:
    for key in ("steps", "else_steps"):
        for step in mappings(description.get(key), f"`{key}`"):
            yield step
            yield from _steps_in(step)


def _agents_in(description: Description) -> Iterator[Description]:
    """The members and the steps' agents, at any depth."""
    inner = mappings(description.get("members"), "`members`")
    for holder in (description, *_steps_in(description)):
        inner += [optional_mapping(holder[key], f"`{key}`") for key in ("agent", "team") if holder.get(key)]
    for agent in inner:
        yield agent
        yield from _agents_in(agent)


def _model_of(description: Description) -> Any:
    return optional_mapping(description.get("model"), "`model`").get("model")


def models_in(description: Description) -> str | None:
    """Its own model, and then those of the agents in it."""
    own = _model_of(description)
    of_agents = sorted(
        f"{agent.get('id')}: {_model_of(agent)}" for agent in _agents_in(description) if _model_of(agent)
    )
    if not of_agents:
        return str(own) if own else None
    return f"{own} ({', '.join(of_agents)})" if own else ", ".join(dict.fromkeys(of_agents))


def sdk_of(description: Description) -> str | None:
    """The framework of an agent that isn't Agno's own, such as `langgraph`."""
    metadata = optional_mapping(description.get("metadata"), "`metadata`")
    # An Agno agent has a model, and its metadata is the user's own.
    sdk = None if _model_of(description) else metadata.get("sdk") or metadata.get("framework")
    return one_line(as_text(sdk), 40) or None


def tool_names_in(description: Description) -> list[str] | None:
    """The tools of all its agents, or None if they aren't listed."""
    if sdk_of(description):
        return None
    for step in _steps_in(description):
        if not any(step.get(key) for key in ("agent", "team", "steps")):
            return None  # It is a function.
    names = []
    for agent in (description, *_agents_in(description)):
        holder = optional_mapping(agent.get("tools"), "`tools`")
        names += [str(tool["name"]) for tool in mappings(holder.get("tools"), "`tools`") if tool.get("name")]
    return list(dict.fromkeys(names))
