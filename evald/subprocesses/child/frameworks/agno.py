"""The adapter for Agno's agents, teams, runs and models."""

from __future__ import annotations

import importlib
from typing import Any, Callable

from ..plain import is_a, to_plain
from .base import Adapter, Emit, Prompt, RunRecord

RUN_FIELDS = (
    *("agent_id", "agent_name", "team_id", "team_name"),
    *("content", "reasoning_content", "model", "model_provider", "status"),
)
TOKEN_FIELDS = (
    *("input_tokens", "output_tokens", "total_tokens"),
    *("cache_read_tokens", "cache_write_tokens", "reasoning_tokens"),
)
MESSAGE_FIELDS = ("role", "content", "tool_calls", "tool_call_id", "tool_call_error", "from_history")
TOOL_FIELDS = (
    *("tool_call_id", "tool_name", "tool_args", "tool_call_error", "result", "confirmed"),
    *("requires_confirmation", "requires_user_input", "external_execution_required"),
)
# A post-hook is given a run that is still RUNNING, and so is a test that builds its run by hand.
GRADABLE_STATUSES = ("completed", "running")


def _pick(holder: Any, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: to_plain(getattr(holder, name, None)) for name in names}


def _metrics(holder: Any) -> dict[str, Any]:
    """The tokens of a run or a message. A run also has them by model, and providers count them differently."""
    metrics = getattr(holder, "metrics", None)
    by_purpose = getattr(metrics, "details", None) or {}
    models = [_pick(model, (*TOKEN_FIELDS, "provider")) for each in by_purpose.values() for model in each]
    return {**_pick(metrics, TOKEN_FIELDS), "details": {"model": models}}


def _is_input_block(event: Any) -> bool:
    """Whether the event says that a guardrail of the agent itself, and not of a member, refused its input."""
    return getattr(event, "error_type", None) == "input_check_error" and not getattr(event, "parent_run_id", None)


def _may_be_blocked(agent: Any, run: Any) -> bool:
    """Whether the run failed before the model was asked, where a guardrail may have stopped it."""
    return bool(getattr(agent, "pre_hooks", None)) and to_plain(run.status) == "ERROR" and not run.messages


def _blocked_run(agent: Any, event: Any) -> Any:
    """The output that a plain run would have returned, with the event that tells a block from an outage."""
    fields = {
        "status": importlib.import_module("agno.run.base").RunStatus.error,
        "run_id": event.run_id,
        "session_id": event.session_id,
        "content": event.content,
        "events": [event],
    }
    if is_a(agent, "agno", "Team"):
        return importlib.import_module("agno.run.team").TeamRunOutput(team_id=agent.id, **fields)
    return importlib.import_module("agno.run.agent").RunOutput(agent_id=agent.id, **fields)


def _members(agent: Any) -> list[Any]:
    """Empty where a factory makes them for each run."""
    members = getattr(agent, "members", None)
    return list(members) if isinstance(members, (list, tuple)) else []


def _streams_faithfully(agent: Any) -> bool:
    # In a stream, a leader is given the words of a nested team's members as well as that team's answer. Without its
    # members' events, nothing shows that one of them failed. Watching a run must not change its verdict.
    has_factory = callable(getattr(agent, "members", None))
    has_nested_team = any(is_a(member, "agno", "Team") for member in _members(agent))
    return not (has_factory or has_nested_team) and getattr(agent, "stream_member_events", True)


def _names_in(tool: Any) -> list[str]:
    if is_a(tool, "agno", "Toolkit"):
        return [*tool.functions, *getattr(tool, "async_functions", ())]
    if isinstance(tool, dict):
        return [str(tool.get("function", tool).get("name") or tool.get("type"))]
    return [str(getattr(tool, "name", None) or getattr(tool, "__name__", tool))]


def _counted_as_completed(run: dict[str, Any]) -> dict[str, Any]:
    status = "COMPLETED" if str(run["status"]).lower() in GRADABLE_STATUSES else run["status"]
    members = [_counted_as_completed(member) for member in run["member_responses"]]
    return {**run, "status": status, "member_responses": members}


def _run_options(prompt: Prompt) -> dict[str, Any]:
    return {"session_id": prompt.session_id, "user_id": prompt.user_id, "dependencies": prompt.context or None}


class AgnoAdapter(Adapter):
    """Runs an Agno `Agent` or `Team`, and reads a `RunOutput` or `TeamRunOutput`."""

    format = "agno"
    agents_in_words = "an Agno Agent or Team"
    results_in_words = "an Agno run"
    delegation_tools = frozenset({"delegate_task_to_member", "delegate_task_to_members", "get_member_information"})
    unlisted_tools = frozenset(
        {
            *("create_task", "execute_task", "execute_tasks_parallel", "list_tasks"),
            *("add_task_note", "update_task_status", "mark_all_complete"),
            *("search_knowledge_base", "add_to_knowledge", "update_user_memory", "update_session_state"),
            *("get_chat_history", "get_tool_call_history", "search_past_sessions", "read_past_session"),
            *("get_skill_instructions", "get_skill_reference", "get_skill_script"),
        }
    )
    # A model's async client is bound to the first event loop that uses it.
    has_sync_run = True

    def is_agent(self, value: Any) -> bool:
        return is_a(value, "agno", "Agent", "Team")

    def is_result(self, value: Any) -> bool:
        return is_a(value, "agno", "RunOutput", "TeamRunOutput")

    async def run(self, agent: Any, prompt: Prompt, emit: Emit | None = None) -> Any:
        return await self.run_with_options(agent, prompt.input, _run_options(prompt), emit=emit)

    def run_sync(self, agent: Any, prompt: Prompt) -> Any:
        return agent.run(input=prompt.input, stream=False, **_run_options(prompt))

    async def run_with_options(
        self,
        agent: Any,
        input: Any,
        options: dict[str, Any],
        *,
        emit: Emit | None = None,
        on_event: Callable[[Any], None] | None = None,
    ) -> Any:
        """Run the agent with Agno's own arguments. `on_event` gets Agno's streamed events as they are."""
        if not ((emit or on_event) and _streams_faithfully(agent)):
            plain_run = await agent.arun(input=input, stream=False, **options)
            # Only a stream tells a guardrail from an outage. No model or tool has run, so it is safe to ask again.
            if not (_may_be_blocked(agent, plain_run) and _streams_faithfully(agent)):
                return plain_run
        run = None
        failure = None
        block = None
        async for event in agent.arun(input=input, stream=True, stream_events=True, yield_run_output=True, **options):
            if self.is_result(event):
                run = event
                continue
            if on_event:
                on_event(event)
            kind = str(getattr(event, "event", "")).removeprefix("Team")
            if kind == "RunError" and _is_input_block(event):
                block = event
            elif kind == "RunError":
                failure = event.content or "it gave no reason"
            elif emit and kind == "RunContent" and isinstance(event.content, str):
                emit({"text": event.content})
            elif emit and kind == "ToolCallStarted" and event.tool:
                emit({"tool": event.tool.tool_name, "arguments": event.tool.tool_args})
        if block:
            return _blocked_run(agent, block)
        if run is None or failure:
            # What a plain run returns with status ERROR, a stream reports as an event alone: a team's output leaves
            # its failed member out. Both are retried.
            raise ConnectionError(f"the run ended with an error: {failure or 'it gave no output'}")
        return run

    def reply_of(self, result: Any) -> dict[str, Any]:
        events = getattr(result, "events", None) or ()
        return {
            **_pick(result, RUN_FIELDS),
            "metrics": _metrics(result),
            "messages": [{**_pick(each, MESSAGE_FIELDS), "metrics": _metrics(each)} for each in result.messages or ()],
            "events": [_pick(event, ("error_type",)) for event in events if _is_input_block(event)],
            "tools": [_pick(tool, TOOL_FIELDS) for tool in result.tools or ()],
            "member_responses": [self.reply_of(member) for member in getattr(result, "member_responses", None) or ()],
        }

    def runs_in(self, result: Any) -> list[RunRecord]:
        reply = self.reply_of(result)
        kind = "team" if reply["team_id"] else "agent"
        label = reply[f"{kind}_id"]
        record = RunRecord(
            reply=_counted_as_completed(reply),
            input=result.input.input_content_string() if result.input else "",
            agent_ids={kind: label} if label else {},
            seconds=getattr(result.metrics, "duration", None) or 0.0,
            session_id=result.session_id,
            run_ids=tuple(filter(None, (result.run_id, getattr(result, "forked_from_run_id", None)))),
        )
        return [record]

    def agent_ids(self, agent: Any) -> dict[str, str]:
        ids = super().agent_ids(agent)
        return {"team": ids["agent"]} if ids and is_a(agent, "agno", "Team") else ids

    def tool_names(self, agent: Any) -> list[str] | None:
        members = getattr(agent, "members", None) or ()
        if callable(agent.tools) or callable(members):
            return None
        names: list[str] = []
        for tool in agent.tools or ():
            in_tool = _names_in(tool)
            if not in_tool:
                return None  # A toolkit that is empty, as MCPTools is, fills itself when it connects.
            names += in_tool
        for member in members:
            of_member = self.tool_names(member)
            if of_member is None:
                return None
            names += of_member
        return list(dict.fromkeys(names))

    def secrets(self, agent: Any) -> list[str]:
        key = getattr(getattr(agent, "model", None), "api_key", None)
        keys = [key] if isinstance(key, str) else []
        for member in _members(agent):
            keys += self.secrets(member)
        return keys
