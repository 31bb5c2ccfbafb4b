"""What every check is, and what it is given."""

from abc import abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from evald.fields import ConfigModel, InvalidValue
from evald.records.transcript import Transcript
from evald.records.trials import Score, Verdict

if TYPE_CHECKING:
    from evald.judge.client import Judge

# The types of row that AgentOS's /eval-runs has.
EvalType = Literal["reliability", "accuracy", "agent_as_judge", "performance"]
Scorer = Callable[[], Awaitable[Score]]


@dataclass(slots=True, kw_only=True)
class CheckContext:
    """What a check may know of a trial besides its transcript."""

    # The case's name, its inputs in order, and its `context`.
    case: str
    inputs: Sequence[str]
    context: Mapping[str, Any] = field(default_factory=dict)
    trial_id: str = ""
    # How long the agent took to answer.
    seconds: float = 0.0

    judge: "Judge | None" = None
    # More instructions for the judge.
    guidelines: str | None = None
    # Each check that asks the judge adds what it used.
    judge_tokens: int = 0
    # Applies the scorer that a case in code keeps with its agent.
    scorer: Scorer | None = None


class Check(ConfigModel):
    """One kind of check. Its fields are the keys that it adds to a case, and `evaluate` gives its verdict."""

    # What its verdicts are stored and reported under.
    name: ClassVar[str]
    # The heading of its column in the Eval Summary. Default: its name.
    title: ClassVar[str] = ""
    # The type of its rows in /eval-runs.
    eval_type: ClassVar[EvalType] = "accuracy"
    # The key that holds what the judge grades by, if the check needs the judge.
    judged_key: ClassVar[str | None] = None

    @abstractmethod
    async def evaluate(self, transcript: Transcript, context: CheckContext) -> Verdict:
        """Grade one answer. Raising NoVerdict, or anything else, makes the trial an `error`."""

    def verdict(self, passed: bool | None, reason: str, *, score: float | None = None) -> Verdict:
        """A verdict of this check. `passed` is None if it can't tell."""
        return Verdict(self.name, passed, reason, score)

    def applies(self) -> bool:
        """Whether the keys that a case gave ask for this check. A key that only tunes it doesn't."""
        return any(getattr(self, key) is not None for key in self.model_fields_set)

    def why_it_cannot_fail(self) -> InvalidValue | None:
        """What to tell the user if the check passes every answer, and the case has no other."""
        return None
