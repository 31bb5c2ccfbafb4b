"""One input and its checks."""

import json
from datetime import datetime
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import Field, ValidationInfo, ValidatorFunctionWrapHandler, field_validator, model_validator
from pydantic_core import PydanticKnownError

from evald.checks.base import Check
from evald.checks.ending import EndingCheck, ExpectedEnding
from evald.checks.performance import PerformanceCheck
from evald.checks.scorer import ScorerCheck
from evald.checks.tools import ToolsCheck
from evald.config.mute import Mute
from evald.config.turns import SimulatedUser, Turn
from evald.config.with_checks import IN_CODE, WithChecks
from evald.fields import ConfigModel, InvalidValue, Name, Names, NonEmptyStr, OneOrMany, Seconds, Text
from evald.fingerprints import canonical_json, fingerprint
from evald.hooks.config import Hook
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
    turns: Annotated[tuple[Turn, ...], OneOrMany()] = ()
    """Instead of `input`: the turns of a conversation, each with an `input` and checks that see that turn alone."""
    # With `turns`, it holds their inputs.
    input: Annotated[tuple[Text, ...], Field(min_length=1), OneOrMany()] = Field(default=(), validate_default=True)
    """What the agent is asked, or a list of inputs in one session."""
    simulated_user: SimulatedUser | None = None
    """Has the judge's model go on as the user after `input`, until a goal is met."""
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

    @field_validator("input", mode="wrap")
    @classmethod
    def _from_turns(cls, value: Any, validate: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        if "turns" not in info.data:
            return ()  # They are at fault, which is reported already.
        of_turns = tuple(turn.input for turn in info.data["turns"])
        if value == ():
            if not of_turns:
                raise PydanticKnownError("missing")
            return of_turns
        inputs = validate(value)
        if of_turns and inputs != of_turns:
            raise InvalidValue("can't stand beside `turns`", "Make it the first of the turns.")
        return inputs

    @model_validator(mode="after")
    def _can_pass_and_fail(self) -> Self:
        if not self.all_checks:
            raise InvalidValue("has no check", "Add `expected_tool_calls`, `output`, `criteria` or another check.")
        objections = [check.why_it_cannot_fail() for check in self.all_checks]
        if objections[0] and all(objections):
            raise objections[0]
        return self

    @model_validator(mode="after")
    def _conversation_is_possible(self) -> Self:
        if self.simulated_user and self.simulated_user.max_turns <= len(self.input):
            message = f"leaves its simulated user no turn, as `max_turns` counts its own {len(self.input)} too"
            raise InvalidValue(message, "Raise `max_turns`.")
        endings = [self.last_ending, *(turn.expected_ending for turn in self.turns)]
        if not self.simulated_user and len({endings[0], endings[-1]} - {"answered"}) > 1:
            raise InvalidValue("has another `ends` than its last turn", "Keep one of the two.")
        expects_paused_call = any(isinstance(check, ToolsCheck) and check.expects_pause for check in self.all_checks)
        if expects_paused_call and "paused" not in endings:
            raise InvalidValue("expects a paused call, but no pause", "Add `ends: paused`.")
        return self

    @cached_property
    def all_checks(self) -> tuple[Check, ...]:
        """The checks of its turns, and then its own."""
        return (*(check for turn in self.turns for check in turn.checks), *self.checks)

    @cached_property
    def needs_judge(self) -> bool:
        return self.simulated_user is not None or any(check.judged_key for check in self.all_checks)

    @property
    def check_names(self) -> set[str]:
        return {check.name for check in self.all_checks}

    @property
    def max_seconds(self) -> float | None:
        """The lowest limit that it or one of its turns puts on the agent's time."""
        checks = [check for check in self.all_checks if isinstance(check, PerformanceCheck)]
        return min((check.max_seconds for check in checks if check.max_seconds), default=None)

    @property
    def last_ending(self) -> ExpectedEnding:
        check = self.check(EndingCheck)
        return check.ends if check else "answered"

    def expected_ending(self, index: int) -> ExpectedEnding:
        """How the turn at that index may end. The case's own `ends` is for the last, or for any that is simulated."""
        of_turn = self.turns[index].expected_ending if index < len(self.turns) else "answered"
        may_be_last = index >= len(self.input) - 1
        return self.last_ending if of_turn == "answered" and may_be_last else of_turn

    @property
    def has_hooks(self) -> bool:
        return bool(self.setup or self.teardown)

    @property
    def shared_session(self) -> str | None:
        """For a case in code, the `session_id` that makes it one turn of a conversation with other cases."""
        return None

    @property
    def runs_alone(self) -> bool:
        return self.has_hooks or self.shared_session is not None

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
    shared_session: str | None = None


class CaseInCode(CaseConfig):
    """A case of an evals file or of `run_cases`. Its agent, hooks and scorer are Python objects."""

    agno: PartsInCode

    @cached_property
    def checks(self) -> tuple[Check, ...]:
        checks = super().checks
        return (*checks, ScorerCheck()) if self.has_scorer else checks

    @property
    def has_hooks(self) -> bool:
        return self.agno.hooks or super().has_hooks

    @property
    def shared_session(self) -> str | None:
        return self.agno.shared_session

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
