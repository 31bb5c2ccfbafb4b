"""Listens to pydantic-ai through its instrumentation, the one hook that reaches the agents that tools run.

This module imports the framework, so it is imported only once the user's code has done so.
"""
# mypy: disable-error-code="import-not-found, misc"

from __future__ import annotations

import asyncio
import contextlib
import functools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any

from opentelemetry.metrics import NoOpMeterProvider
from opentelemetry.trace import NoOpTracerProvider
from pydantic_ai import Agent
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, Instrumentation
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, SkipToolExecution
from pydantic_ai.models.instrumented import InstrumentationSettings, InstrumentedModel
from pydantic_ai.models.test import TestModel

from .pydantic_ai_messages import read_response, read_returns
from .recording import Call, Recording, current_recording, note_stray_call

# The agent whose run this is: None for the target itself. And the tool that is running.
_member: ContextVar[str | None] = ContextVar("evald_member", default=None)
_caller: ContextVar[Call | None] = ContextVar("evald_caller", default=None)
_is_in_run: ContextVar[bool] = ContextVar("evald_is_in_run", default=False)


@contextlib.contextmanager
def _setting(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    # Not `reset`, which raises if a streamed run is closed in another task than the one that opened it.
    before = variable.get()
    variable.set(value)
    try:
        yield
    finally:
        variable.set(before)


class _Span:
    """A span that says that it records, as only then is it given a response or a result. The user's span gets all."""

    def __init__(self, span: Any) -> None:
        self.users_span = span
        self.result: Any = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self.users_span, name)

    def is_recording(self) -> bool:
        return True

    def set_attribute(self, key: str, value: Any) -> None:
        if key in ("gen_ai.tool.call.result", "tool_response"):
            self.result = value
        self.users_span.set_attribute(key, value)


@contextlib.contextmanager
def _watched_run(recording: Recording, attributes: dict[str, Any]) -> Iterator[None]:
    recording.runs.add(attributes.get("gen_ai.agent.call.id"))
    member = None
    if _is_in_run.get() or not recording.is_target("pydantic_ai"):
        name = attributes.get("gen_ai.agent.name") or "agent"
        member = recording.member(name, _caller.get()) or name
    with _setting(_member, member), _setting(_is_in_run, True):
        yield


@contextlib.contextmanager
def _watched_tool(recording: Recording, attributes: dict[str, Any], span: _Span) -> Iterator[None]:
    name = attributes["gen_ai.tool.name"]
    member = _member.get()
    arguments = attributes.get("gen_ai.tool.call.arguments") or attributes.get("tool_arguments")
    call = recording.begin(
        (member, name, attributes.get("gen_ai.tool.call.id")), name, arguments, member, _caller.get()
    )
    try:
        with _setting(_caller, call):
            yield
    except (ApprovalRequired, CallDeferred):
        recording.finish(call, "paused")
        raise
    except SkipToolExecution:
        recording.finish(call, "refused", span.result)
        raise
    except Exception as error:
        recording.finish(call, "error", span.result or f"{type(error).__name__}: {error}")
        raise
    recording.finish(call, "error" if "pydantic_ai.tool.failure_stage" in attributes else "ok", span.result)


def _is_plain_answer(attributes: dict[str, Any]) -> bool:
    """An output function has a tool's span. It counts as a tool only if the user has named it as one."""
    is_named = "gen_ai.tool.call.id" in attributes and not attributes["gen_ai.tool.name"].startswith("final_result")
    return "output function:" in attributes.get("logfire.msg", "") and not is_named


class _Tracer:
    """The user's tracer, with the spans of runs, model calls and tools noted on their way."""

    def __init__(self, tracer: Any) -> None:
        self._tracer = tracer

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tracer, name)

    @contextlib.contextmanager
    def start_as_current_span(self, name: str, *arguments: Any, **options: Any) -> Iterator[Any]:
        attributes = options.get("attributes") or {}
        operation = attributes.get("gen_ai.operation.name")
        is_tool = operation == "execute_tool" and not _is_plain_answer(attributes)
        recording = current_recording()
        with self._tracer.start_as_current_span(name, *arguments, **options) as span:
            if recording is None:
                if is_tool:
                    note_stray_call()
                yield span
            elif operation == "invoke_agent":
                with _watched_run(recording, attributes):
                    yield span
            elif is_tool:
                tool_span = _Span(span)
                with _watched_tool(recording, attributes, tool_span):
                    yield tool_span
            else:
                yield _Span(span) if operation == "chat" else span


class _Listener(InstrumentationSettings):
    """The user's settings, or ones that send nothing, with evald listening in."""

    def __init__(self, settings: Any) -> None:
        if settings is True:
            settings = InstrumentationSettings()
        self._settings = settings or InstrumentationSettings(
            tracer_provider=NoOpTracerProvider(),
            meter_provider=NoOpMeterProvider(),
            include_model_request_parameters=False,
        )
        for name, value in vars(self._settings).items():
            setattr(self, name, value)
        self.tracer = _Tracer(self._settings.tracer)

    def handle_messages(self, messages: Any, response: Any, span: Any, parameters: Any = None, **options: Any) -> None:
        if recording := current_recording():
            member = _member.get()
            # A history may end on several requests.
            for message in reversed(messages):
                if message.kind != "request":
                    break
                read_returns(message.parts, recording, member)
            output_tools = [tool.name for tool in parameters.output_tools] if parameters else []
            read_response(response, recording, member, output_tools, _caller.get())
        users_span = span.users_span if isinstance(span, _Span) else span
        if users_span.is_recording():
            self._settings.handle_messages(messages, response, users_span, parameters, **options)


class RaisedTools(AbstractCapability):
    """Sees a tool's exception before a hook of the user's turns it into a result."""

    def get_ordering(self) -> Any:
        return CapabilityOrdering(position="innermost")

    async def on_tool_execute_error(self, ctx: Any, *, error: Exception, **details: Any) -> Any:
        recording = current_recording()
        call = _caller.get()
        if recording and call:
            recording.finish(call, "error", f"{type(error).__name__}: {error}")
        raise error


class _FoundSettings(Exception):
    pass


class _SettingsProbe(AbstractCapability):
    """Ends a run before its first span, with the settings that it would have had."""

    def get_ordering(self) -> Any:
        return CapabilityOrdering(position="outermost", wraps=[Instrumentation])

    async def wrap_run(self, ctx: Any, *, handler: Any) -> Any:
        settings = [each.settings for each in ctx.capabilities.values() if isinstance(each, Instrumentation)]
        raise _FoundSettings(settings[0] if settings else None)


@functools.cache
def listen_to_all_agents() -> None:
    """Listen to each agent with no instrumentation of its own, and keep what the user gave `instrument_all`."""
    # Only a run tells what that was. It gets a thread, as this one may have a running event loop.
    run = Agent(TestModel(), name="evald", capabilities=[_SettingsProbe()]).run("")
    with ThreadPoolExecutor(1) as thread:
        found = thread.submit(asyncio.run, run).exception()
    settings = found.args[0] if isinstance(found, _FoundSettings) else None
    if not isinstance(settings, _Listener):
        Agent.instrument_all(_Listener(settings))


def listen_to(agent: Any) -> None:
    """Listen to an agent whose own instrumentation, or lack of it, takes the place of `instrument_all`."""
    holders = [(agent, "instrument")] if getattr(agent, "instrument", None) is not None else []
    if isinstance(agent.model, InstrumentedModel):
        holders.append((agent.model, "instrumentation_settings"))
    capabilities: list[Any] = []
    agent.root_capability.apply(capabilities.append)
    holders += [(each, "settings") for each in capabilities if isinstance(each, Instrumentation)]
    for holder, name in holders:
        if not isinstance(getattr(holder, name), _Listener):
            setattr(holder, name, _Listener(getattr(holder, name)))
