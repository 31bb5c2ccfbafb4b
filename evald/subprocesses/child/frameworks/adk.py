"""The adapter for Google ADK's agents, apps, runners and events."""

from __future__ import annotations

import copy
import importlib
from typing import Any

from .adk_events import count_tokens, is_adk, read_event, reply_for, text_of
from .base import Prompt
from .reachable import agents_named_by
from .recording import Recording
from .watching import Session, WatchedRun, WatchingAdapter

ONE_EVENT = "one event doesn't show the calls before it; return the list of all the run's events"


def _runner_for(agent: Any) -> Any:
    """Each session gets its own services, so that no `app:` or `user:` state reaches another trial."""
    from .adk_hooks import with_listener

    if is_adk(agent, "Runner"):
        return agent
    app = (
        agent
        if is_adk(agent, "App")
        else importlib.import_module("google.adk.apps").App(name="evald", root_agent=agent)
    )
    app = app.model_copy(update={"plugins": with_listener(app.plugins)})
    return importlib.import_module("google.adk.runners").InMemoryRunner(app=app)


def _root_agent(agent: Any) -> Any:
    return agent.agent if is_adk(agent, "Runner") else agent.root_agent if is_adk(agent, "App") else agent


def _events_of_last_turn(result: Any) -> list[Any]:
    """A session's events have the user's messages, and all the earlier turns."""
    events = [result] if is_adk(result, "Event") else list(result)
    inputs = [index for index, event in enumerate(events) if event.author == "user" and text_of(event)]
    return events[inputs[-1] :] if inputs else events


def _read_unwatched(events: list[Any], recording: Recording) -> None:
    for event in events:
        read_event(event, recording, None)
        is_models = event.content and event.content.role == "model"
        if not event.partial and (event.usage_metadata or is_models):
            count_tokens(event, recording)


class AdkAdapter(WatchingAdapter):
    """Runs an agent, a workflow, an `App` or a `Runner` of Google ADK, and reads the events of a run."""

    package = "google.adk"
    blind_spots = (
        "A tool that builds an agent and a Runner of its own leaves no sign of their calls: use `AgentTool`.",
    )
    agents_in_words = "a Google ADK agent, App or Runner"
    results_in_words = "a list of Google ADK events"
    unlisted_tools = frozenset({"transfer_to_agent"})

    def is_agent(self, value: Any) -> bool:
        return is_adk(value, "BaseAgent", "Workflow", "App", "Runner")

    def is_result(self, value: Any) -> bool:
        events = value if isinstance(value, (list, tuple)) and value else [value]
        return all(is_adk(event, "Event") for event in events)

    def sub_agents_of(self, agent: Any) -> list[Any]:
        if is_adk(agent, "App", "Runner"):
            return [_root_agent(agent)]
        tools = [getattr(tool, "agent", None) or getattr(tool, "func", tool) for tool in getattr(agent, "tools", ())]
        nodes = getattr(getattr(agent, "graph", None), "nodes", None) if is_adk(agent, "Workflow") else None
        return agents_named_by((*getattr(agent, "sub_agents", ()), *tools, *(nodes or ())), self.is_agent)

    def listen(self, target: Any) -> None:
        runners = [each for each in self.agents_in(target) if is_adk(each, "Runner")]
        for runner in runners:
            from .adk_hooks import with_listener

            runner.plugin_manager.plugins = with_listener(runner.plugin_manager.plugins)

    async def run_turn(self, agent: Any, prompt: Prompt, session: Session, recording: Recording) -> WatchedRun:
        ids = {"user_id": prompt.user_id or prompt.session_id, "session_id": prompt.session_id}
        # The runner is never closed, as that would close the MCP connections that other trials share.
        if session.state is None:
            runner = _runner_for(agent)
            state = copy.deepcopy(prompt.context)
            await runner.session_service.create_session(app_name=runner.app_name, state=state, **ids)
            session.state = runner
        recording.leader = _root_agent(agent).name
        types = importlib.import_module("google.genai.types")
        message = types.Content(role="user", parts=[types.Part(text=prompt.input)])
        events = [event async for event in session.state.run_async(new_message=message, **ids)]
        return WatchedRun(events, reply_for(events, recording))

    def read(self, result: Any, recording: Recording) -> dict[str, Any]:
        events = _events_of_last_turn(result)
        if "adk" not in recording.runs:
            with recording.reading_unwatched_run():
                _read_unwatched(events, recording)
            if is_adk(result, "Event"):
                recording.hide(ONE_EVENT)
        return reply_for(events, recording)

    def input_of(self, result: Any) -> str:
        return "\n".join(text_of(event) for event in _events_of_last_turn(result) if event.author == "user")

    def own_tool_names(self, agent: Any) -> list[str] | None:
        tools = getattr(agent, "tools", ())
        if is_adk(agent, "Workflow", "RemoteA2aAgent") or any(is_adk(tool, "BaseToolset") for tool in tools):
            return None
        return [getattr(tool, "name", None) or getattr(tool, "__name__", type(tool).__name__) for tool in tools]

    def own_secrets(self, agent: Any) -> list[str]:
        return []  # ADK's models keep their keys private. Those in the environment are masked anyway.
