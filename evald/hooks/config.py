"""The keys of a setup, a teardown or a check of the user's own."""

import shlex
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from evald.fields import AlsoWrittenAs, ConfigModel, InvalidValue, Reference, Seconds, Text


def _argv(value: Any) -> Any:
    if isinstance(value, str):
        raise InvalidValue("should be a list, as no shell reads it", f"Write `[sh, -c, {shlex.quote(value[:60])}]`.")
    if not isinstance(value, list):
        return value
    # YAML reads `[true]` and `[false]`, which are programs, as booleans.
    return [str(word).lower() if isinstance(word, bool) else word for word in value]


Argument = Annotated[Text, AlsoWrittenAs(type="boolean")]


class Hook(ConfigModel):
    """A step that prepares or cleans up the test environment. It has exactly one of `command`, `url` and `python`."""

    command: Annotated[tuple[Argument, ...], Field(min_length=1), BeforeValidator(_argv)] | None = None
    """A program and its arguments. It runs with no shell, in the folder of the file that names it."""
    url: str | None = None
    """A URL that gets a POST of JSON, and must answer 2xx."""
    python: Reference | None = None
    """A function, as `module:name`, which runs in a child process."""
    timeout_seconds: Seconds = 120
    """How long it may take."""

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        if [self.command, self.url, self.python].count(None) != 2:
            suggestion = "Write `{command: [./reset.sh]}`."
            raise InvalidValue("needs exactly one of `command`, `url` and `python`", suggestion)
        return self
