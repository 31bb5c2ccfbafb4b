"""The adapter for Agno's agents, teams and workflows, and their runs."""

from __future__ import annotations

import importlib
import json
import uuid
from dataclasses import dataclass
from typing import Any, Callable

from ..plain import is_a, to_plain
from . import agno_parts
from .agno_hooks import Watch
from .agno_parts import is_workflow, members_of
from .agno_replies import Reply, is_input_block, is_workflow_result, reply_of
from .agno_watched import failed_workflow, with_what_was_seen
from .base import Adapter, Emit, Prompt, RunRecord

# A post-hook is given a run that is still RUNNING, and so is a test that builds its run by hand.
GRADABLE_STATUSES = ("completed", "running")


@dataclass(frozen=True)
class _WatchedResult:
    """A run's reply, with what the hooks saw."""

    reply: Reply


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


def _streams_faithfully(agent: Any) -> bool:
    # In a stream, a leader is given the words of a nested team's members as well as that team's answer. Without its
    # members' events, nothing shows that one of them failed. Watching a run must not change its verdict.
    has_factory = callable(getattr(agent, "members", None))
    has_nested_team = any(is_a(member, "agno", "Team") for member in members_of(agent))
    # A streamed workflow's agents lose their history.
    return not (has_factory or has_nested_team or is_workflow(agent)) and getattr(agent, "stream_member_events", True)


def _counted_as_completed(run: dict[str, Any]) -> dict[str, Any]:
    status = "COMPLETED" if str(run["status"]).lower() in GRADABLE_STATUSES else run["status"]
    members = [_counted_as_completed(member) for member in run["member_responses"]]
    return {**run, "status": status, "member_responses": members}


def _workflow_record(result: Any) -> RunRecord:
    return RunRecord(
        reply=reply_of(result),
        input=result.input if isinstance(result.input, str) else json.dumps(to_plain(result.input)),
        agent_ids={"agent": result.workflow_id} if result.workflow_id else {},
        seconds=getattr(result.metrics, "duration", None) or 0.0,
        session_id=result.session_id,
        run_ids=(result.run_id,) if result.run_id else (),
    )


def _run_options(prompt: Prompt) -> dict[str, Any]:
    return {"session_id": prompt.session_id, "user_id": prompt.user_id, "dependencies": prompt.context or None}


class AgnoAdapter(Adapter):
    """Runs an Agno `Agent`, `Team` or `Workflow`, and reads the output of its run.

    None of them shares a process by default: a run changes the object, and a function step may block the loop.
    """

    format = "agno"
    blind_spots = (
        "Agno drops every finish reason, so an answer that the model cut off looks whole: check how it ends.",
    )
    agents_in_words = "an Agno Agent, Team or Workflow"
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
        return is_a(value, "agno", "Agent", "Team", "Workflow")

    def is_result(self, value: Any) -> bool:
        return isinstance(value, _WatchedResult) or is_a(
            value, "agno", "RunOutput", "TeamRunOutput", "WorkflowRunOutput"
        )

    async def run(self, agent: Any, prompt: Prompt, emit: Emit | None = None) -> Any:
        if prompt.user_id is None:
            return await self.run_with_options(agent, prompt.input, _run_options(prompt), emit=emit)
        watch = Watch(agent, prompt.report_call)
        with watch.under_way():
            if is_workflow(agent):
                reply = await self._run_workflow(agent, prompt)
            else:
                reply = reply_of(await self._run_agent(agent, prompt, emit, watch))
        return _WatchedResult(with_what_was_seen(reply, watch))

    async def _run_workflow(self, workflow: Any, prompt: Prompt) -> Reply:
        run_id = str(uuid.uuid4())
        try:
            result = await workflow.arun(input=prompt.input, stream=False, run_id=run_id, **_run_options(prompt))
        except Exception as error:
            return failed_workflow(workflow, run_id, error)
        return reply_of(result)

    async def _run_agent(self, agent: Any, prompt: Prompt, emit: Emit | None, watch: Watch) -> Any:
        if emit is None:
            return await agent.arun(input=prompt.input, stream=False, **_run_options(prompt))
        try:
            return await self.run_with_options(agent, prompt.input, _run_options(prompt), emit=emit)
        except ConnectionError:
            # A stream has no output if a guardrail refused the answer.
            if watch.runs and watch.runs[0].guardrail and watch.runs[0].output:
                return watch.runs[0].output
            raise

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
            if kind == "RunError" and is_input_block(event):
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
        return result.reply if isinstance(result, _WatchedResult) else reply_of(result)

    def runs_in(self, result: Any) -> list[RunRecord]:
        if is_workflow_result(result):
            return [_workflow_record(result)]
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
        return agno_parts.tool_names(agent)

    def secrets(self, agent: Any) -> list[str]:
        return agno_parts.model_keys(agent)
