"""The keys of one MCP server."""

from importlib.util import find_spec
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from evald.fields import ConfigModel, InvalidValue, Name, Names, NonEmptyStr, Seconds, Variables
from evald.hooks.config import Argument
from evald.transport.model_requests import ModelHeaders

INSTALL_ADVICE = "Install it with `pip install 'evald[mcp]'`."


def _as_words(value: Any) -> Any:
    if isinstance(value, str):
        raise InvalidValue("should be a list of the program and its arguments", "Write `[python, server.py]`.")
    # YAML reads the argument `true` as a boolean.
    return (
        [str(word).lower() if isinstance(word, bool) else word for word in value] if isinstance(value, list) else value
    )


class McpServerConfig(ConfigModel):
    """An MCP server whose tools the model is offered. It has either a `command` or a `url`."""

    command: Annotated[tuple[Argument, ...], Field(min_length=1), BeforeValidator(_as_words)] | None = None
    """A program and its arguments, which speaks MCP on standard input and output. It runs with no shell."""
    env: Variables = Field(default_factory=dict)
    """Environment variables for the `command`, beside evald's own."""
    cwd: NonEmptyStr = "."
    """The folder that the `command` runs in. It is relative to evald.yaml."""
    url: str | None = None
    """The endpoint of a server that speaks Streamable HTTP, or the older SSE transport if it ends in `/sse`."""
    headers: ModelHeaders = Field(default_factory=dict)
    """More headers of each request to the `url`, such as `Authorization`."""
    tools: Names = ()
    """The tools to offer, by the server's names for them. Default: all."""
    prefix: Name | None = None
    """Put before each tool's name, for the model and for checks, so that two servers' tools don't clash."""
    start_timeout_seconds: Seconds = 60
    """How long it may take to start and to list its tools. That time isn't part of a case's timeout."""

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise InvalidValue("needs exactly one of `command` and `url`", "Write `{command: [python, server.py]}`.")
        kind, keys_of_other = ("url", {"env", "cwd"}) if self.url else ("command", {"headers"})
        if stray := sorted(keys_of_other & self.model_fields_set):
            raise InvalidValue(f"has `{stray[0]}`, which doesn't apply to a `{kind}`", "Remove it.")
        return self


def _with_sdk_installed(servers: tuple[McpServerConfig, ...]) -> tuple[McpServerConfig, ...]:
    try:
        is_usable = not servers or find_spec("mcp") is not None
    except ImportError:
        is_usable = False
    if not is_usable:
        raise InvalidValue("needs the `mcp` package, which isn't installed", INSTALL_ADVICE)
    return servers


McpServerConfigs = Annotated[tuple[McpServerConfig, ...], AfterValidator(_with_sdk_installed)]
