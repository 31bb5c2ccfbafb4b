"""One input and its checks."""

import json
from datetime import datetime
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from evald.checks.base import Check
from evald.checks.scorer import ScorerCheck
from evald.config.hooks import Hook
from evald.config.mute import Mute
from evald.config.with_checks import IN_CODE, WithChecks
from evald.fields import ConfigModel, InvalidValue, Name, Names, NonEmptyStr, OneOrMany, Seconds, Text
from evald.fingerprints import canonical_json, fingerprint
from evald.redact import allow_name, allow_words

# They say where and how a case runs, and not what it tests.
RUNNING_KEYS = frozenset({"target", "timeout_seconds", "setup", "teardown"})


def identifying_keys(definition: dict[str, Any]) -> dict[str, Any]:
    """The part of a case's definition that says what is tested: its input, context and checks."""
    keys = {key: value for key, value in definition.items() if key not in RUNNING_KEYS}
    if IN_CODE in keys:
        keys[IN_CODE] = {key: value for key, value in keys[IN_CODE].items() if key in ("scorer", "expected")}
    return keys


class CaseConfig(WithChecks):
    """One input to a target, and the checks on its answer."""

    name: Name
    """What results and alerts call the case. It is unique in its suite."""
    input: Annotated[tuple[Text, ...], Field(min_length=1), OneOrMany()]
    """What the agent is asked, or a list of turns in one session."""
    tags: Names = ()
    """Labels that schedules and `--tag` select by, in any letter case."""
    # Not a Name, as it must stay spelled like the key or the path that it refers to.
    target: NonEmptyStr | None = None
    """The target to ask, instead of the suite's."""
    timeout_seconds: Seconds | None = None
    """The time limit of one attempt, instead of the suite's."""
    context: dict[str, Any] | None = None
    """Values that go to the target with the input, such as `user_id`."""
    mute: Mute | None = None
    """Marks a known failure, until a date."""
    setup: Hook | None = None
    """Runs before each trial. A case with a hook runs alone."""
    teardown: Hook | None = None
    """Runs after each trial, whatever happened in it."""

    @model_validator(mode="after")
    def _can_pass_and_fail(self) -> Self:
        if not self.checks:
            raise InvalidValue("has no check", "Add `expected_tool_calls`, `output`, `criteria` or another check.")
        objections = [check.why_it_cannot_fail() for check in self.checks]
        if objections[0] and all(objections):
            raise objections[0]
        return self

    @cached_property
    def checks(self) -> tuple[Check, ...]:
        """The checks that apply, in the order that they run."""
        return tuple(check for check in self.given_checks if check.applies())

    @cached_property
    def needs_judge(self) -> bool:
        return any(check.judged_key for check in self.checks)

    @property
    def has_hooks(self) -> bool:
        return bool(self.setup or self.teardown)

    @property
    def has_scorer(self) -> bool:
        return False

    @property
    def is_in_code(self) -> bool:
        """Whether it is an object of an evals file, which holds its own agent and can't be run from its definition."""
        return False

    @property
    def agent_ids(self) -> dict[str, str]:
        """For a case in code, the id of its agent: {"agent": id} or {"team": id}."""
        return {}

    def is_muted(self, now: datetime) -> bool:
        """Whether its mute is in force at that time."""
        return self.mute is not None and now <= self.mute.until

    @cached_property
    def definition(self) -> str:
        """The case as it is stored, in JSON. Its name, tags and mute are stored with each run instead."""
        return canonical_json(self.model_dump(exclude_defaults=True, exclude={"name", "tags", "mute"}))

    @cached_property
    def version(self) -> str:
        """The fingerprint that its definition is stored under."""
        return fingerprint(self.definition)

    @cached_property
    def identity(self) -> str:
        """The fingerprint of its input, context and checks. Its history goes on for as long as this stays the same."""
        if RUNNING_KEYS.isdisjoint(self.model_fields_set) and not self.is_in_code:
            return self.version
        return fingerprint(canonical_json(identifying_keys(json.loads(self.definition))))

    def keep_unmasked(self) -> None:
        """Keep masking from changing its name, its tags or its words, where a secret happens to be one of them."""
        for name in (self.name, *self.tags):
            allow_name(name)
        allow_words(self.definition)


class PartsInCode(ConfigModel):
    """Describes the agent, hooks and scorer of a case that is written in Python, since the objects can't be stored."""

    agent_id: str | None = None
    team_id: str | None = None
    hooks: bool = False
    # The name of the scorer's class, and what it is given to compare with.
    scorer: str | None = None
    expected: Any = None


class CaseInCode(CaseConfig):
    """A case of an evals file or of `run_cases`. Its agent, hooks and scorer are Python objects."""

    agno: PartsInCode

    @cached_property
    def checks(self) -> tuple[Check, ...]:
        checks = tuple(check for check in self.given_checks if check.applies())
        return (*checks, ScorerCheck()) if self.has_scorer else checks

    @property
    def has_hooks(self) -> bool:
        return self.agno.hooks

    @property
    def has_scorer(self) -> bool:
        return self.agno.scorer is not None

    @property
    def is_in_code(self) -> bool:
        return True

    @property
    def agent_ids(self) -> dict[str, str]:
        if self.agno.team_id:
            return {"team": self.agno.team_id}
        return {"agent": self.agno.agent_id} if self.agno.agent_id else {}


def restore_case(definition: dict[str, Any], **labels: Any) -> CaseConfig:
    """A case from its stored definition, and its name, tags and mute."""
    model = CaseInCode if IN_CODE in definition else CaseConfig
    return model.model_validate(definition | labels)
