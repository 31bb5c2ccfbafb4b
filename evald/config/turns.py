"""The keys that make a case a conversation."""

from functools import cached_property
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from evald.checks.ending import EndingCheck, ExpectedEnding
from evald.config.with_checks import WithChecks
from evald.fields import AlsoWrittenAs, ConfigModel, NonEmptyStr, Number, Text

MAX_SIMULATED_TURNS = 100


class TurnConfig(WithChecks):
    """One input of a conversation, and the checks that see that turn alone."""

    input: Text
    """What the user says."""

    @cached_property
    def expected_ending(self) -> ExpectedEnding:
        check = self.check(EndingCheck)
        return check.ends if check else "answered"


def _from_input(value: Any) -> Any:
    return value if isinstance(value, dict) else {"input": value}


Turn = Annotated[TurnConfig, BeforeValidator(_from_input), AlsoWrittenAs(type="string")]


class SimulatedUser(ConfigModel):
    """Has the judge's model play the user, after the case's own inputs."""

    goal: NonEmptyStr
    """What the user wants, and the facts that they can give when asked."""
    max_turns: Annotated[int, Field(ge=1, le=MAX_SIMULATED_TURNS), Number] = 6
    """The most turns that the conversation may have, the case's own included. It is then graded as it stands."""
