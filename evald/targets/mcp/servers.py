"""The MCP servers of one target, and the tools that they add to one attempt."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from mcp import types

from evald.errors import NoVerdict, TimedOut, Transient, Unavailable
from evald.records.transcript import CallStatus
from evald.redact import one_line
from evald.suggestions import did_you_mean
from evald.targets.mcp.config import McpServerConfig
from evald.targets.mcp.connection import McpConnection
from evald.targets.openai_tools import Tool, tool_failure


def _label(config: McpServerConfig) -> str:
    """How a message names the server. The rest of a URL may hold a secret."""
    name = " ".join(config.command) if config.command else urlsplit(config.url or "").netloc.rpartition("@")[2]
    return f"the MCP server `{one_line(name, 100)}`"


def _parameters(tool: types.Tool) -> dict[str, Any]:
    """OpenAI refuses an object that has no `properties`, and Gemini the key `$schema`. Neither changes the meaning."""
    schema = {"type": "object", "properties": {}} | tool.input_schema
    return {key: value for key, value in schema.items() if key != "$schema"}


def _as_tool(config: McpServerConfig, connection: McpConnection, listed: types.Tool) -> Tool:
    name = (config.prefix or "") + listed.name

    async def run(arguments: dict[str, Any]) -> tuple[CallStatus, Any]:
        try:
            result = await connection.call(listed.name, arguments)
        except NoVerdict as error:
            raise tool_failure(f"{name} of {_label(config)}", error) from None
        if not result.is_error:
            return "ok", result.text
        # The model gets no flag, so the text must say it.
        return "error", result.text if result.text.lower().startswith("error") else f"Error: {result.text}"

    return Tool(
        name=name, description=listed.description or "", parameters=_parameters(listed), source=_label(config), run=run
    )


def _chosen_tools(config: McpServerConfig, connection: McpConnection) -> Iterator[Tool]:
    listed = {tool.name: tool for tool in connection.tools}
    # With nothing to call, a forbidden call would pass unseen.
    if not listed:
        raise Unavailable(f"{_label(config)} has no tools")
    for name in dict.fromkeys(config.tools or listed):
        if name not in listed:
            raise Unavailable(f"{_label(config)} has no tool named {name}. {one_line(did_you_mean(name, listed))}")
        yield _as_tool(config, connection, listed[name])


class _Server:
    """Connections to one server. A process is kept for the next attempt, and a URL gives each a new session."""

    def __init__(self, config: McpServerConfig, folder: Path) -> None:
        self.config = config
        self._folder = folder
        self._idle: list[McpConnection] = []

    async def _take(self) -> McpConnection:
        while self._idle:
            connection = self._idle.pop()
            if connection.idle:
                return connection
            await connection.close()
        subject = f"{_label(self.config)} {'gave no tools' if self.config.url else 'did not start'}"
        try:
            return await McpConnection.start(self.config, self._folder)
        except TimedOut as error:
            raise Unavailable(f"{subject}: {error}, which is its `start_timeout_seconds`") from None
        except Transient as error:
            raise Transient(f"{subject}: {error}", retry_after=error.retry_after) from None
        except NoVerdict as error:
            raise Unavailable(f"{subject}: {error}") from None

    @asynccontextmanager
    async def borrow(self) -> AsyncIterator[McpConnection]:
        connection = await self._take()
        try:
            yield connection
        finally:
            if connection.idle and self.config.command:
                self._idle.append(connection)
            else:
                await connection.close()

    async def close(self) -> None:
        connections = self._idle
        self._idle = []
        await asyncio.gather(*(connection.close() for connection in connections))


class McpServers:
    """A target's servers for the length of a run. The caller closes them."""

    def __init__(self, configs: Sequence[McpServerConfig], folder: Path) -> None:
        self._servers = [_Server(config, folder) for config in configs]

    @asynccontextmanager
    async def tools(self) -> AsyncIterator[list[Tool]]:
        """The tools of all servers, on connections that no other attempt uses meanwhile."""
        async with AsyncExitStack() as stack:
            tools: list[Tool] = []
            for server in self._servers:
                tools += _chosen_tools(server.config, await stack.enter_async_context(server.borrow()))
            yield tools

    async def close(self) -> None:
        """End the servers' processes."""
        await asyncio.gather(*(server.close() for server in self._servers))
