"""Gets the tools of an OpenAI Agents SDK agent ready for a run that evald watches.

A span doesn't show that a guardrail refused a call, that it timed out, or that an MCP server reported an error.
The callbacks that are told of these get a listener in front, which passes everything on.
"""

from __future__ import annotations

import asyncio
import contextvars
import inspect
from typing import Any

from .openai_agents_hooks import mark_running_call

# By a server's id: the task that keeps it connected, and a future that is done once it is.
_connections: dict[int, tuple[asyncio.Task[None], asyncio.Future[None]]] = {}


class _Callback:
    def __init__(self, function: Any) -> None:
        self.__name__ = getattr(function, "__name__", "callback")
        self._function = function

    async def _pass_on(self, *arguments: Any) -> Any:
        result = self._function(*arguments) if self._function else None
        return await result if inspect.isawaitable(result) else result


class _Guardrail(_Callback):
    async def __call__(self, data: Any) -> Any:
        verdict = await self._pass_on(data)
        if verdict.behavior["type"] != "allow":
            mark_running_call("refused", verdict.behavior.get("message"))
        return verdict


class _Timeout(_Callback):
    async def __call__(self, context: Any, error: Exception) -> Any:
        mark_running_call("error", str(error))
        return await self._pass_on(context, error)


class _McpResult(_Callback):
    async def __call__(self, result: Any) -> Any:
        if result.is_error:
            mark_running_call("error", result.tool_output)
        return await self._pass_on(result)


def _put_in_front(kind: type[_Callback], holder: Any, name: str) -> None:
    function = getattr(holder, name, None)
    if not isinstance(function, kind):
        setattr(holder, name, kind(function))


def listen_to_tools(agent: Any) -> None:
    """Listen to the callbacks of the agent's tools and MCP servers."""
    for tool in agent.tools:
        if getattr(tool, "timeout_error_function", None):
            _put_in_front(_Timeout, tool, "timeout_error_function")
    for holder in (*agent.tools, *agent.mcp_servers):
        for guardrail in getattr(holder, "tool_input_guardrails", None) or ():
            _put_in_front(_Guardrail, guardrail, "guardrail_function")
    for server in agent.mcp_servers:
        _put_in_front(_McpResult, server, "custom_data_extractor")


async def _keep_connected(server: Any, connected: asyncio.Future[None]) -> None:
    # Only the task that opened a connection can close it, so no trial's task may do either.
    try:
        await server.connect()
    except Exception as error:
        connected.set_exception(error)
        return
    connected.set_result(None)
    try:
        await asyncio.Event().wait()
    finally:
        await server.cleanup()


async def connect(server: Any) -> None:
    """Connect an MCP server until the event loop ends, unless the user's code has done so."""
    known = _connections.get(id(server))
    if known is None or known[0].done():
        if getattr(server, "session", None) is not None:
            return
        connected = asyncio.get_running_loop().create_future()
        task = contextvars.Context().run(asyncio.create_task, _keep_connected(server, connected))
        known = _connections[id(server)] = (task, connected)
    await asyncio.shield(known[1])
