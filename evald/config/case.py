"""One input and its checks."""

import contextlib
import json
from datetime import UTC, datetime, time
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from evald.config.hooks import Hook
from evald.config.matchers import check_matchers, matcher_of
from evald.fields import (
    ConfigModel,
    Count,
    InvalidValue,
    Name,
    NameList,
    Names,
    NonEmptyStr,
    Number,
    Regex,
    Seconds,
    Text,
    Texts,
    lowercase,
    one_or_many,
)
from evald.fingerprints import canonical_json, fingerprint
from evald.records.trials import CheckName
from evald.redact import preview

# A date is taken if all the spellings that fit it agree, as they do for 15/01/2027 and don't for 01/02/2027.
DATE_SPELLINGS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d-%b-%Y"),
)


# `result: null` expects null, so "not given" needs a value of its own.
ANY_RESULT = {"$anything": True}


def _named_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
    if name := matcher_of(arguments):
        raise InvalidValue(f"has `{name}` in place of an argument's name", f"Write `{{argument: {{{name}: ...}}}}`.")
    for value in arguments.values():
        check_matchers(value)
    return arguments


Arguments = Annotated[dict[str, Any], AfterValidator(_named_arguments)]
Amount = Annotated[int, Field(ge=0, le=10_000), Number]


class Times(ConfigModel):
    min: Amount = 1
    max: Amount | None = None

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
    name: Name
    arguments: Arguments | None = None
    result: Annotated[Any, AfterValidator(check_matchers)] = Field(default_factory=lambda: ANY_RESULT)
    times: Times | None = None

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


class OutputChecks(ConfigModel):
    equals: Text | None = None
    contains: Texts = ()
    not_contains: Texts = ()
    matches: Annotated[tuple[Regex, ...], BeforeValidator(one_or_many)] = ()
    json_schema: dict[str, Any] | None = None

    @field_validator("json_schema")
    @classmethod
    def _is_a_schema(cls, schema: dict[str, Any] | None) -> dict[str, Any] | None:
        import jsonschema

        try:
            if schema is not None:
                jsonschema.validators.validator_for(schema).check_schema(schema)
        except (jsonschema.SchemaError, TypeError, AttributeError, ValueError, OverflowError, RecursionError) as error:
            raise InvalidValue(f"isn't a JSON Schema: {getattr(error, 'message', error)}", "Fix the schema.") from None
        return schema

    @model_validator(mode="after")
    def _checks_something(self) -> Self:
        if self.equals is None and self.json_schema is None and not (self.contains + self.not_contains + self.matches):
            raise InvalidValue(
                "checks nothing", "Give `equals`, `contains`, `not_contains`, `matches` or `json_schema`."
            )
        return self


def _last_moment(value: Any) -> datetime:
    """A date counts to its end, in UTC."""
    if isinstance(value, datetime):
        return value if value.tzinfo else value.replace(tzinfo=UTC)
    text = str(value).strip().replace(",", "")
    readings = set()
    for spelling in DATE_SPELLINGS:
        with contextlib.suppress(ValueError):
            readings.add(datetime.strptime(text, spelling).date())  # noqa: DTZ007 - only the date is used
    if len(readings) == 1 and (len(text) == 8 or not text.isdigit()):
        return datetime.combine(readings.pop(), time.max, UTC)
    try:
        return _last_moment(datetime.fromisoformat(text))
    except ValueError:
        raise InvalidValue(
            f"isn't a date that can be read one way only: {preview(value)}", "Write YYYY-MM-DD."
        ) from None


class Mute(ConfigModel):
    reason: NonEmptyStr
    until: Annotated[datetime, BeforeValidator(_last_moment)]


def identifying_keys(definition: dict[str, Any]) -> dict[str, Any]:
    """The part of a case's definition that says what is tested, and not where or how it runs."""
    keys = {
        key: value for key, value in definition.items() if key not in ("target", "timeout_seconds", "setup", "teardown")
    }
    if "agno" in keys:
        keys["agno"] = {key: value for key, value in keys["agno"].items() if key in ("scorer", "expected")}
    return keys


class CaseConfig(ConfigModel):
    name: Name
    input: Annotated[tuple[Text, ...], Field(min_length=1), BeforeValidator(one_or_many)]
    tags: Names = ()
    # Not a Name, as it must stay spelled like the key or the path that it refers to.
    target: NonEmptyStr | None = None
    timeout_seconds: Seconds | None = None
    context: dict[str, Any] | None = None
    expected_tool_calls: Annotated[tuple[ExpectedCall, ...], NameList] | None = None
    expected_tool_call_arguments: dict[str, Annotated[tuple[Arguments, ...], BeforeValidator(one_or_many)]] | None = (
        None
    )
    allow_additional_tool_calls: bool = True
    exact_match: bool = False
    order_matters: bool = False
    forbidden_tool_calls: Names = ()
    criteria: NonEmptyStr | None = None
    judge_mode: Annotated[Literal["binary", "numeric"], BeforeValidator(lowercase)] = "binary"
    judge_threshold: Annotated[float, Field(ge=1, le=10), Number] = 7
    expected_output: NonEmptyStr | None = None
    output: OutputChecks | None = None
    max_seconds: Seconds | None = None
    max_tokens: Count | None = None
    mute: Mute | None = None
    setup: Hook | None = None
    teardown: Hook | None = None

    @model_validator(mode="after")
    def _can_pass_and_fail(self) -> Self:
        if not self.checks:
            raise InvalidValue("has no check", "Add `expected_tool_calls`, `output`, `criteria` or another check.")
        expected = self.expected_tool_calls
        only_check = self.checks == ("tools",) and not (self.strict or self.forbidden_tool_calls)
        if only_check and expected and not (self.expected_tool_call_arguments or any(c.can_fail for c in expected)):
            raise InvalidValue(
                "can't fail, as its calls may be made any number of times", "Give `times` a `min` or `max`."
            )
        if not all((self.expected_tool_call_arguments or {}).values()):
            raise InvalidValue("names a tool with no arguments to expect", "Give `{}` for a call with any arguments.")
        if (
            self.order_matters
            and not expected
            and sum(map(len, (self.expected_tool_call_arguments or {}).values())) > 1
        ):
            raise InvalidValue(
                "has `order_matters`, but no `expected_tool_calls` to order", "List the calls there, in order."
            )
        if self.forbidden_tool_calls:
            needed = {call.name for call in self.expected_tool_calls or () if call.at_least}
            if both := needed.union(self.expected_tool_call_arguments or ()).intersection(self.forbidden_tool_calls):
                raise InvalidValue(f"both expects and forbids {min(both)}", "Remove it from one of the lists.")
        return self

    @property
    def strict(self) -> bool:
        return self.exact_match or not self.allow_additional_tool_calls

    @property
    def needs_judge(self) -> bool:
        return bool(self.criteria or self.expected_output)

    @property
    def has_hooks(self) -> bool:
        return bool(self.setup or self.teardown)

    @property
    def has_scorer(self) -> bool:
        return False

    @cached_property
    def checks(self) -> tuple[CheckName, ...]:
        tools = self.expected_tool_calls or self.expected_tool_call_arguments or self.forbidden_tool_calls
        present: dict[CheckName, object] = {
            "tools": tools or self.strict,
            "output": self.output,
            "criteria": self.criteria,
            "accuracy": self.expected_output,
            "performance": self.max_seconds or self.max_tokens,
            "scorer": self.has_scorer,
        }
        return tuple(check for check, given in present.items() if given)

    def is_muted(self, now: datetime) -> bool:
        return self.mute is not None and now <= self.mute.until

    @cached_property
    def definition(self) -> str:
        """What is asked and checked, as JSON. Tags and mutes are left out, so that they don't restart its past."""
        return canonical_json(self.model_dump(exclude_defaults=True, exclude={"name", "tags", "mute"}))

    @cached_property
    def version(self) -> str:
        """The fingerprint that its definition is stored under."""
        return fingerprint(self.definition)

    @cached_property
    def identity(self) -> str:
        """The fingerprint of its input, context and checks. Its history goes on for as long as this stays the same."""
        return fingerprint(canonical_json(identifying_keys(json.loads(self.definition))))


class AgnoPart(ConfigModel):
    """What a case of an Agno evals file keeps in its own process."""

    agent_id: str | None = None
    team_id: str | None = None
    hooks: bool = False
    scorer: str | None = None
    expected: Any = None


class AgnoCase(CaseConfig):
    agno: AgnoPart

    @property
    def has_hooks(self) -> bool:
        return self.agno.hooks

    @property
    def has_scorer(self) -> bool:
        return self.agno.scorer is not None


def restore_case(definition: dict[str, Any], **labels: Any) -> CaseConfig:
    """A case from its stored definition, and its name, tags and mute."""
    return (AgnoCase if "agno" in definition else CaseConfig).model_validate(definition | labels)
