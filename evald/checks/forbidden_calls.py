"""One entry of `forbidden_tool_calls`."""

from fnmatch import fnmatchcase
from typing import Any

from pydantic import SerializerFunctionWrapHandler, model_serializer, model_validator

from evald.checks.expected_calls import Arguments, ExpectedCall
from evald.checks.values import argument_differences
from evald.fields import ConfigModel, Name
from evald.records.transcript import ToolCall


class ForbiddenCall(ConfigModel):
    """A tool call that the agent must not even request."""

    name: Name
    """The tool's name, or a glob such as `delete_*`."""
    arguments: Arguments | None = None
    """Forbids only the calls that have these arguments, as values or matchers."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"name": value}

    @model_serializer(mode="wrap")
    def _as_written(self, dump: SerializerFunctionWrapHandler) -> Any:
        return dump(self) if self.arguments else self.name

    @classmethod
    def like(cls, expected: ExpectedCall) -> "ForbiddenCall":
        """The ban on the calls that fit an entry of `expected_tool_calls`."""
        return cls.model_construct(name=expected.name, arguments=expected.arguments)

    def names(self, tool: str) -> bool:
        """Whether it is about that tool."""
        return tool == self.name or fnmatchcase(tool, self.name)

    def forbids(self, call: ToolCall) -> bool | None:
        """Whether it forbids the call. None if that depends on arguments which can't be read."""
        if not self.names(call.name):
            return False
        if not self.arguments:
            return True
        if not isinstance(call.arguments, dict):
            return None
        return not argument_differences(self.arguments, call.arguments, loose=True)
