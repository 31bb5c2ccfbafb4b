"""One entry of `expected_tool_calls`, and how a call can differ from it."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from evald.checks.matchers import check_matchers, matcher_of
from evald.checks.values import Difference, argument_differences, result_difference
from evald.fields import AlsoWrittenAs, ConfigModel, InvalidValue, Name, Number, lowercase
from evald.records.transcript import ToolCall
from evald.redact import preview

# `result: null` expects null, so "not given" needs a value of its own.
ANY_RESULT = {"$anything": True}


def _named_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
    if name := matcher_of(arguments):
        raise InvalidValue(f"has `{name}` in place of an argument's name", f"Write `{{argument: {{{name}: ...}}}}`.")
    for value in arguments.values():
        check_matchers(value)
    return arguments


Arguments = Annotated[dict[str, Any], AfterValidator(_named_arguments)]
CallCount = Annotated[int, Field(ge=0, le=10_000), Number]


class Times(ConfigModel):
    """How often a call must run cleanly."""

    min: CallCount = 1
    """At least this often."""
    max: CallCount | None = None
    """At most this often."""

    @model_validator(mode="before")
    @classmethod
    def _from_number(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return {"min": 0, **value} if value.get("max") == 0 else value
        if isinstance(value, bool) or not str(value).isdigit():
            raise InvalidValue(f"should be a count or `{{min, max}}`, not {preview(value)}", "Write `times: 2`.")
        return {"min": value, "max": value}

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.max is not None and self.max < self.min:
            raise InvalidValue(f"has a `max` below its `min` of {self.min}", "Swap them.")
        return self


class ExpectedCall(ConfigModel):
    """A tool call that must run cleanly, or wait for approval."""

    name: Name
    """The tool's name."""
    arguments: Arguments | None = None
    """Arguments that the call must have, as values or matchers. Without `exact_arguments`, it may have more."""
    result: Annotated[Any, AfterValidator(check_matchers)] = Field(default_factory=lambda: ANY_RESULT)
    """What the tool must return, as a value or a matcher."""
    times: Annotated[Times, AlsoWrittenAs(type="integer", minimum=0)] | None = None
    """An exact count, or `{min, max}`. Default: at least once."""
    exact_arguments: bool = False
    """If true, the call may have no argument beyond those in `arguments`."""
    status: Annotated[Literal["ok", "paused"], BeforeValidator(lowercase)] = "ok"
    """`ok` for a call that ran cleanly, or `paused` for one that waits for approval. That needs `ends: paused`."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @property
    def can_fail(self) -> bool:
        return self.at_least > 0 or self.at_most is not None

    @property
    def checks_result(self) -> bool:
        return bool(self.result != ANY_RESULT)

    @property
    def at_least(self) -> int:
        return self.times.min if self.times else 1

    @property
    def at_most(self) -> int | None:
        return self.times.max if self.times else None

    def differences(self, call: ToolCall) -> list[Difference]:
        """Where the call's arguments and result aren't the expected ones."""
        found = argument_differences(self.arguments or {}, call.arguments, exact=self.exact_arguments)
        if self.checks_result and (wrong := result_difference(self.result, call.result)):
            found.append(wrong)
        return found
