"""One session with one MCP server."""

import asyncio
import logging
from collections.abc import Coroutine
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

from mcp import Client, MCPError, types
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from evald import __version__
from evald.concurrency import deadline
from evald.errors import NoVerdict, Transient, Unavailable
from evald.formats.shapes import as_text
from evald.redact import one_line
from evald.targets.mcp.channel import Channel
from evald.targets.mcp.config import McpServerConfig
from evald.targets.mcp.over_http import HttpChannel
from evald.targets.mcp.over_stdio import StdioChannel

T = TypeVar("T")

MAX_PAGES = 100
CLOSING_SECONDS = 3
# They say that the exchange broke. Any other code is the server's objection to a call.
PROTOCOL_FAULTS = (types.PARSE_ERROR, types.INVALID_REQUEST)

# The SDK logs a traceback for each fault that evald then reports in words. Its session's logger is named `client`.
for logger in ("mcp.client", "mcp.shared", "client"):
    logging.getLogger(logger).setLevel(logging.CRITICAL)


@dataclass(frozen=True, slots=True)
class McpResult:
    """What a tool returned, as the model is told it."""

    text: str
    is_error: bool


class _Objection(NoVerdict):
    """The server answered a request with a JSON-RPC error."""


def _block_text(block: types.ContentBlock) -> str:
    """A tool's result reaches a model as text, so anything else is only named."""
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.EmbeddedResource):
        return getattr(block.resource, "text", None) or f"[resource: {block.resource.uri}]"
    if isinstance(block, types.ResourceLink):
        return f"[resource: {block.uri}]"
    return f"[{block.type}: {block.mime_type}]"


class McpConnection:
    """A server that has started and listed its tools. It serves one caller at a time, who closes it."""

    def __init__(self, config: McpServerConfig, folder: Path, mode: str) -> None:
        self._channel: Channel = HttpChannel(config) if config.url else StdioChannel(config, folder)
        self._client = Client(
            self._channel.streams(),
            mode=mode,
            client_info=types.Implementation(name="evald", version=__version__),
            cache=None,
            # A server's schema may hold a pattern that takes for ever to match, and no trial could then go on.
            validate_tool_results=False,
        )
        self._is_open = asyncio.Event()
        self._is_closing = asyncio.Event()
        self._is_busy = False
        self._holder = asyncio.create_task(self._hold_open())
        self.tools: list[types.Tool] = []

    @classmethod
    async def start(cls, config: McpServerConfig, folder: Path) -> Self:
        """Start the server, or connect to it. Raises NoVerdict."""
        async with deadline(config.start_timeout_seconds):
            # The handshake comes first, because some servers exit or fall silent at any other first request.
            try:
                return await cls._start_in_mode(config, folder, "legacy")
            except _Objection:
                return await cls._start_in_mode(config, folder, "auto")

    @classmethod
    async def _start_in_mode(cls, config: McpServerConfig, folder: Path, mode: str) -> Self:
        connection = cls(config, folder, mode)
        try:
            await connection._request(connection._is_open.wait())
            connection.tools = await connection._request(connection._list_tools())
        except BaseException:
            await connection.close()
            raise
        return connection

    async def _hold_open(self) -> Exception | None:
        """The SDK's client must be entered and left by one task. Returns the error that ended it early, if any."""
        try:
            async with self._client:
                self._is_open.set()
                await self._is_closing.wait()
        except Exception as error:
            return error
        return None

    async def _list_tools(self) -> list[types.Tool]:
        tools = []
        cursor = None
        for _ in range(MAX_PAGES):
            page = await self._client.list_tools(cursor=cursor)
            tools += page.tools
            cursor = page.next_cursor
            if not cursor:
                return tools
        raise NoVerdict(f"its list of tools has more than {MAX_PAGES} pages")

    async def _request(self, work: Coroutine[Any, Any, T]) -> T:
        """The work's result. Raises NoVerdict if it fails, or if the connection ends first."""
        self._is_busy = True
        task = asyncio.create_task(work)
        try:
            await asyncio.wait([task, self._holder], return_when=asyncio.FIRST_COMPLETED)
        finally:
            task.cancel()
        error = task.exception() if task.done() else self._holder.result() or NoVerdict("the connection was closed")
        fault = error and self._fault_for(error)
        self._is_busy = bool(fault) and not isinstance(fault, _Objection)
        if fault:
            raise fault
        return task.result()

    def _fault_for(self, error: BaseException) -> NoVerdict:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, SessionNotFoundError):
            return Transient("it no longer knows the session")
        if self._channel.fault:
            return self._channel.fault
        if isinstance(error, NoVerdict):
            return error
        if isinstance(error, ConnectionClosedError):
            return Transient(f"connection failed: {one_line(error.message)}")
        if isinstance(error, MCPError) and not (self._is_open.is_set() and error.code in PROTOCOL_FAULTS):
            return _Objection(one_line(error.message, 2000) or f"error {error.code}")
        return Unavailable(f"it doesn't follow MCP: {one_line(str(error)) or type(error).__name__}")

    @property
    def idle(self) -> bool:
        """Alive, and not in the middle of a call that its caller gave up on."""
        return not (self._is_busy or self._holder.done() or self._channel.fault)

    async def call(self, name: str, arguments: dict[str, Any]) -> McpResult:
        """Run a tool. Raises NoVerdict if the server gives neither a result nor an error."""
        try:
            result = await self._request(self._client.call_tool(name, arguments))
        except _Objection as objection:
            return McpResult(str(objection), is_error=True)
        texts = [_block_text(block) for block in result.content]
        if result.structured_content is not None and not any(block.type == "text" for block in result.content):
            texts.insert(0, as_text(result.structured_content))
        return McpResult("\n".join(texts), is_error=bool(result.is_error))

    async def close(self) -> None:
        """End the session, and the server if evald started it. An idle one gets a moment to exit by itself."""
        self._is_closing.set()
        try:
            if self.idle:
                await asyncio.wait([self._holder], timeout=CLOSING_SECONDS)
        finally:
            self._holder.cancel()
        await asyncio.wait([self._holder], timeout=CLOSING_SECONDS)
        # A server that doesn't answer a call may not answer the end of its session either.
        self._holder.cancel()
