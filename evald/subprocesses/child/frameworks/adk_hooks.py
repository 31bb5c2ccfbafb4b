"""Listens to Google ADK through plugins, which reach the agents that an AgentTool runs, beside the user's own.

This module imports the framework, so it is imported only once the user's code has done so.
"""
# mypy: disable-error-code="import-not-found, import-untyped, misc"

from __future__ import annotations

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from google.adk.plugins.base_plugin import BasePlugin

from .adk_events import count_tokens, is_adk, is_tool_name, read_event
from .reachable import agents_named_by
from .recording import Call, Recording, current_recording, note_stray_call

# How a FunctionTool answers a call that it didn't run.
NOT_RUN_TEXTS = ("Invoking `", "This tool call ")
WITHOUT_PLUGINS = "{name} is an AgentTool with `include_plugins=False`, so its agent's calls can't be seen"
OWN_RUNNER = "{name} runs an agent with a Runner of its own; make that agent an AgentTool, so that its calls are seen"
REMOTE_AGENT = "{name} is a remote agent, whose calls can't be seen"


@dataclass
class _ToolRun:
    """A call that ADK is working on."""

    call: Call
    # The run around it, if a tool runs its agent.
    outer: _ToolRun | None
    # False while a `before_tool_callback` may still answer in the tool's place.
    is_cleared: bool = False
    has_run_an_agent: bool = False
    is_over: bool = False


_latest: ContextVar[_ToolRun | None] = ContextVar("evald_tool_run", default=None)


def _tool_run() -> _ToolRun | None:
    run = _latest.get()
    while run and run.is_over:
        run = run.outer
    return run


def _caller() -> Call | None:
    run = _tool_run()
    return run.call if run else None


def _hold(**details: Any) -> None:
    if run := _tool_run():
        run.is_cleared = False


def _clear(**details: Any) -> None:
    if run := _tool_run():
        run.is_cleared = True


def _has_failed(tool: Any, result: Any) -> bool:
    error = result.get("error") if isinstance(result, dict) else None
    # What the user's own function returns is never taken as a mark.
    return str(error).startswith(NOT_RUN_TEXTS) if is_adk(tool, "FunctionTool") else bool(error)


def _end_tool_run(run: _ToolRun, tool: Any, context: Any, result: Any, recording: Recording) -> None:
    actions = context.actions
    if context.function_call_id in {**actions.requested_tool_confirmations, **actions.requested_auth_configs}:
        recording.finish(run.call, "paused")
    elif not run.is_cleared:
        recording.finish(run.call, "refused", result)
    elif tool.is_long_running and not result:
        recording.finish(run.call, "paused")
    else:
        recording.finish(run.call, "error" if _has_failed(tool, result) else "ok", result)
    may_have_run_one = run.is_cleared and not (run.has_run_an_agent or actions.transfer_to_agent)
    if may_have_run_one and agents_named_by(getattr(tool, "func", None), lambda value: is_adk(value, "BaseAgent")):
        recording.hide(OWN_RUNNER.format(name=tool.name))


class _Listener(BasePlugin):
    """The first plugin, since one that returns a value keeps the later ones from being called."""

    async def before_run_callback(self, **details: Any) -> None:
        if recording := current_recording():
            recording.runs.add("adk")

    async def before_agent_callback(self, *, agent: Any, **details: Any) -> None:
        recording = current_recording()
        if recording is None:
            return
        if run := _tool_run():
            run.has_run_an_agent = True
        if is_adk(agent, "RemoteA2aAgent"):
            recording.hide(REMOTE_AGENT.format(name=agent.name))
        # Nothing else tells a tool's result from one that a callback gave in its place.
        callbacks = getattr(agent, "canonical_before_tool_callbacks", None)
        if callbacks and _hold not in callbacks:
            agent.before_tool_callback = [_hold, *callbacks, _clear]

    async def on_event_callback(self, *, event: Any, **details: Any) -> None:
        if recording := current_recording():
            read_event(event, recording, _caller())

    async def after_model_callback(self, *, llm_response: Any, **details: Any) -> None:
        recording = current_recording()
        if recording and not llm_response.partial:
            count_tokens(llm_response, recording)

    async def before_tool_callback(self, *, tool: Any, tool_args: Any, tool_context: Any) -> None:
        recording = current_recording()
        if not is_tool_name(tool.name):
            return
        if recording is None:
            note_stray_call()
            return
        caller = _caller()
        key = (caller, tool.name, tool_context.function_call_id)
        call = recording.begin(key, tool.name, tool_args, recording.member(tool_context.agent_name, caller), caller)
        _latest.set(_ToolRun(call, _tool_run()))
        if not getattr(tool, "include_plugins", True):
            recording.hide(WITHOUT_PLUGINS.format(name=tool.name))

    async def on_tool_error_callback(self, *, tool: Any, error: Exception, **details: Any) -> None:
        recording = current_recording()
        run = _tool_run()
        if recording and run and is_tool_name(tool.name):
            run.is_over = True
            recording.finish(run.call, "error", f"{type(error).__name__}: {error}")

    async def after_tool_callback(self, *, tool: Any, tool_context: Any, result: Any, **details: Any) -> None:
        recording = current_recording()
        run = _tool_run()
        if recording and run and run.call.key[1:] == (tool.name, tool_context.function_call_id):
            run.is_over = True
            _end_tool_run(run, tool, tool_context, result, recording)


class _LastPlugin(BasePlugin):
    async def before_tool_callback(self, **details: Any) -> None:
        _clear()


def with_listener(plugins: list[Any]) -> list[Any]:
    """The user's plugins, between evald's."""
    users = [plugin for plugin in plugins if not isinstance(plugin, (_Listener, _LastPlugin))]
    return [_Listener("evald"), *users, _LastPlugin("evald_last")]
