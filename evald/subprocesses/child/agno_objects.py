"""Agno's agents, teams, runs and models."""

from __future__ import annotations

import os
from typing import Any, Callable

from .plain import is_a, to_plain

Emit = Callable[[dict[str, Any]], None]

RUN_FIELDS = ("agent_id", "agent_name", "team_id", "team_name", "content", "model", "status")
MESSAGE_FIELDS = ("role", "content", "tool_calls", "tool_call_id", "from_history")
TOOL_FIELDS = (
    *("tool_call_id", "tool_name", "tool_args", "tool_call_error", "result", "confirmed"),
    *("requires_confirmation", "requires_user_input", "external_execution_required"),
)
# They extend the OpenAI classes, but need a client, a URL and credentials of another kind.
AZURE_MODELS = ("AzureOpenAI", "AzureOpenAIResponses")


def is_runnable(value: Any) -> bool:
    return is_a(value, "agno", "Agent", "Team")


def is_run(value: Any) -> bool:
    return is_a(value, "agno", "RunOutput", "TeamRunOutput")


def _pick(holder: Any, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: to_plain(getattr(holder, name, None)) for name in names}


def dump_run(run: Any) -> dict[str, Any]:
    """The parts of a run that the `agno` format reads."""
    return {
        **_pick(run, RUN_FIELDS),
        "metrics": _pick(run.metrics, ("input_tokens", "output_tokens")),
        "messages": [_pick(message, MESSAGE_FIELDS) for message in run.messages or ()],
        "tools": [_pick(tool, TOOL_FIELDS) for tool in run.tools or ()],
        "member_responses": [dump_run(member) for member in getattr(run, "member_responses", None) or ()],
    }


def _members(agent: Any) -> list[Any]:
    """Empty where a factory makes them for each run."""
    members = getattr(agent, "members", None)
    return list(members) if isinstance(members, (list, tuple)) else []


def model_keys(agent: Any) -> list[str]:
    """Of an agent, or of a team and its members. A provider may quote the key in its error."""
    key = getattr(getattr(agent, "model", None), "api_key", None)
    return ([key] if isinstance(key, str) else []) + [each for member in _members(agent) for each in model_keys(member)]


def _streams_faithfully(agent: Any) -> bool:
    # In a stream, a leader is told the words of a nested team's members as well as that team's answer. Without its
    # members' events, nothing shows that one of them failed. Watching a run must not change its verdict.
    members = getattr(agent, "members", None)
    nested = callable(members) or any(is_a(member, "agno", "Team") for member in _members(agent))
    return not nested and getattr(agent, "stream_member_events", True)


async def run_agent(agent: Any, input: Any, emit: Emit | None, **options: Any) -> Any:
    """Run an agent or a team. With `emit`, its text and tool calls are reported as they happen."""
    if emit is None or not _streams_faithfully(agent):
        return await agent.arun(input=input, stream=False, **options)
    run, failure = None, None
    async for event in agent.arun(input=input, stream=True, stream_events=True, yield_run_output=True, **options):
        kind = str(getattr(event, "event", "")).removeprefix("Team")
        if is_run(event):
            run = event
        elif kind == "RunContent" and isinstance(event.content, str):
            emit({"text": event.content})
        elif kind == "ToolCallStarted" and event.tool:
            emit({"tool": event.tool.tool_name, "arguments": event.tool.tool_args})
        elif kind == "RunError":
            failure = event.content or "it gave no reason"
    if run is None or failure:
        # What a plain run returns with status ERROR, a stream reports as an event alone: a team's output leaves
        # its failed member out. Both are retried.
        raise ConnectionError(f"the run ended with an error: {failure or 'it gave no output'}")
    return run


def _tool_names(tool: Any) -> list[str]:
    if is_a(tool, "agno", "Toolkit"):
        return [*tool.functions, *getattr(tool, "async_functions", ())]
    if isinstance(tool, dict):
        return [str(tool.get("function", tool).get("name") or tool.get("type"))]
    return [str(getattr(tool, "name", None) or getattr(tool, "__name__", tool))]


def tool_names(agent: Any) -> list[str] | None:
    """The tools of an agent, or of a team and its members. None where they are made, or fetched, for each run."""
    members = getattr(agent, "members", None) or ()
    # A toolkit that is empty, as MCPTools is, fills itself when it connects.
    if callable(agent.tools) or callable(members) or not all(map(_tool_names, agent.tools or ())):
        return None
    names = [name for tool in agent.tools or () for name in _tool_names(tool)]
    for member in members:
        if (theirs := tool_names(member)) is None:
            return None
        names += theirs
    return list(dict.fromkeys(names))


def describe_model(model: Any) -> dict[str, Any]:
    """A judge's `model`, `url` and `api_key`. Raises ValueError for a model that doesn't speak OpenAI's API."""
    if isinstance(model, str):
        provider, name = model.split(":", 1) if ":" in model else ("openai", model)
        if provider in ("openai", "openai-chat", "openai-responses"):
            return {"model": name}
    elif is_a(model, "agno", "OpenAIChat", "OpenAIResponses") and not is_a(model, "agno", *AZURE_MODELS):
        try:
            # Each provider's class knows which variable holds its key.
            client = model._get_client_params()
        except Exception:
            client = {"base_url": model.base_url, "api_key": model.api_key}
        if own := model.async_client or model.client:
            client = {"base_url": own.base_url, "api_key": own.api_key}
        url = client.get("base_url") or os.environ.get("OPENAI_BASE_URL")
        found = {"model": model.id, "url": url and str(url), "api_key": client.get("api_key")}
        if not (model.supports_native_structured_outputs or model.supports_json_schema_outputs):
            found["structured_output"] = "json_object"
        return {**found, "temperature": getattr(model, "temperature", None)}
    raise ValueError(
        f"the judge model {model if isinstance(model, str) else type(model).__name__} isn't OpenAI-compatible; "
        "use OpenAIChat, or OpenAILike with the provider's OpenAI-compatible base_url"
    )
