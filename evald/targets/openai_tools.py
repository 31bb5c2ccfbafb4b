"""The tools of an `openai` target: those of its config, and those of its MCP servers."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, model_validator

from evald.errors import NoVerdict, Transient, Unavailable
from evald.fields import ConfigModel, InvalidValue, Name, Reference, Text
from evald.fingerprints import fingerprint
from evald.formats.calls import is_failed_mcp_result
from evald.records.transcript import CallStatus, ToolCall
from evald.redact import one_line
from evald.subprocesses.pool import ChildPool
from evald.subprocesses.process import Child
from evald.targets.mcp.config import INSTALL_ADVICE, McpServerConfig

if TYPE_CHECKING:
    from evald.targets.mcp.servers import McpServers

# OpenAI's rule for a function's name. MCP also allows dots, and twice the length.
NOT_IN_NAMES = re.compile(r"[^A-Za-z0-9_-]")
MAX_NAME_LENGTH = 64
OWN_TOOLS = "`tools`"


class ToolConfig(ConfigModel):
    """A tool that the model is offered. It has either a fixed `result` or a `python` function."""

    name: Name
    """The name that the model calls it by."""
    description: Text = ""
    """What the model is told that it does."""
    parameters: dict[str, Any] = Field(default_factory=lambda: {"type": "object", "properties": {}})
    """A JSON Schema of its arguments."""
    result: Any = None
    """What every call returns."""
    python: Reference | None = None
    """A function, as `module:name`, that gets the arguments by name."""

    @model_validator(mode="after")
    def _has_one_behaviour(self) -> Self:
        if ("result" in self.model_fields_set) == (self.python is not None):
            raise InvalidValue(f"needs exactly one of `result` and `python` for {self.name}", "Give a fixed `result`.")
        return self


@dataclass(frozen=True, slots=True, kw_only=True)
class Tool:
    """A tool that is ready to be called."""

    name: str
    description: str
    parameters: dict[str, Any]
    # Where it comes from, for a message.
    source: str
    # Takes the arguments, and returns the call's status and result. Raises NoVerdict if it can't tell them.
    run: Callable[[dict[str, Any]], Awaitable[tuple[CallStatus, Any]]]

    @property
    def offered_name(self) -> str:
        """The name that the model is given. A user can rename a tool of the config, but not a server's."""
        if self.source == OWN_TOOLS:
            return self.name
        name = NOT_IN_NAMES.sub("_", self.name)
        return name if len(name) <= MAX_NAME_LENGTH else f"{name[: MAX_NAME_LENGTH - 9]}_{fingerprint(self.name)[:8]}"


def tool_failure(name: str, error: NoVerdict) -> NoVerdict:
    """The error for a tool that gave no result, which is no fault of the model."""
    message = f"the tool {name} failed: {error}"
    return Transient(message, retry_after=error.retry_after) if isinstance(error, Transient) else NoVerdict(message)


class Toolbox:
    """The tools of one attempt."""

    def __init__(self, tools: Iterable[Tool]) -> None:
        self._by_offered_name: dict[str, Tool] = {}
        for tool in tools:
            if other := self._by_offered_name.get(tool.offered_name):
                raise Unavailable(
                    f"{other.source} and {tool.source} both have a tool named {one_line(tool.offered_name, 80)}. "
                    "Give a server a `prefix`, or choose among its `tools`"
                )
            self._by_offered_name[tool.offered_name] = tool
        self.by_name = {tool.name: tool for tool in self._by_offered_name.values()}

    @property
    def offered_names(self) -> list[str]:
        return list(self._by_offered_name)

    def definitions(self) -> list[dict[str, Any]]:
        """What the model is told of each tool."""
        return [
            {"name": name, "description": tool.description, "parameters": tool.parameters}
            for name, tool in self._by_offered_name.items()
        ]

    def with_real_name(self, call: ToolCall) -> ToolCall:
        """The call under the name that checks know its tool by."""
        tool = self._by_offered_name.get(call.name)
        return replace(call, name=tool.name) if tool else call

    async def execute(self, call: ToolCall) -> ToolCall:
        """The call with its status and its result."""
        if call.name not in self.by_name:
            return replace(call, status="refused", result=f"Error: there is no tool named {call.name}")
        if not isinstance(call.arguments, dict):
            return replace(call, status="error", result="Error: the arguments aren't a JSON object")
        status, result = await self.by_name[call.name].run(call.arguments)
        return replace(call, status=status, result=result)


def _own_tool(config: ToolConfig, child: Child | None) -> Tool:
    async def run(arguments: dict[str, Any]) -> tuple[CallStatus, Any]:
        if child is None or config.python is None:
            return "ok", config.result
        try:
            result = await child.call("call_tool", name=config.name, arguments=arguments)
        except NoVerdict as error:
            if isinstance(error, Transient) or not child.idle:
                raise tool_failure(config.name, error) from None
            return "error", f"Error: {error}"
        return "error" if is_failed_mcp_result(result) else "ok", result

    return Tool(
        name=config.name, description=config.description, parameters=config.parameters, source=OWN_TOOLS, run=run
    )


class ToolSources:
    """The processes and servers behind a target's tools, for the length of a run. The caller closes them."""

    def __init__(self, tools: Sequence[ToolConfig], servers: Sequence[McpServerConfig], folder: Path) -> None:
        self._tools = tools
        self._server_configs = servers
        self._folder = folder
        self._servers: McpServers | None = None
        self._functions = {tool.name: tool.python for tool in tools if tool.python}
        self._children = ChildPool(python=None, paths=[folder, Path.cwd()], load={"tools": self._functions})

    def _mcp_servers(self) -> "McpServers":
        if self._servers is None:
            try:
                from evald.targets.mcp.servers import McpServers
            except ImportError as error:
                raise Unavailable(
                    f"the `mcp` package can't be used: {one_line(str(error))}. {INSTALL_ADVICE}"
                ) from None
            self._servers = McpServers(self._server_configs, self._folder)
        return self._servers

    @asynccontextmanager
    async def toolbox(self, *, with_functions: bool = True) -> AsyncIterator[Toolbox]:
        """The tools for one attempt. Without its functions, no child process starts, and it only lists them."""
        async with AsyncExitStack() as stack:
            child = None
            if self._functions and with_functions:
                # One child runs all of an attempt's functions, so that one of them can read what another wrote.
                child = await stack.enter_async_context(self._children.borrow())
            tools = [_own_tool(config, child) for config in self._tools]
            if self._server_configs:
                tools += await stack.enter_async_context(self._mcp_servers().tools())
            yield Toolbox(tools)

    async def close(self) -> None:
        """End the child processes and the servers."""
        await asyncio.gather(self._children.close(), *([self._servers.close()] if self._servers else []))
