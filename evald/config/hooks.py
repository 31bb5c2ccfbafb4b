"""A setup or teardown step."""

import shlex
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from evald.fields import ConfigModel, InvalidValue, Reference, Seconds, Text


def _argv(value: Any) -> Any:
    if isinstance(value, str):
        raise InvalidValue("should be a list, as no shell reads it", f"Write `[sh, -c, {shlex.quote(value[:60])}]`.")
    # YAML reads `[true]` and `[false]`, which are programs, as booleans.
    return (
        [str(word).lower() if isinstance(word, bool) else word for word in value] if isinstance(value, list) else value
    )


class Hook(ConfigModel):
    command: Annotated[tuple[Text, ...], Field(min_length=1), BeforeValidator(_argv)] | None = None
    url: str | None = None
    python: Reference | None = None
    timeout_seconds: Seconds = 120

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        if sum(kind is not None for kind in (self.command, self.url, self.python)) != 1:
            raise InvalidValue("needs exactly one of `command`, `url` and `python`", "Write `{command: [./reset.sh]}`.")
        return self
