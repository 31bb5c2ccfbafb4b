"""What the runner uses to talk to a target during one run."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from evald.errors import NoVerdict
from evald.records.transcript import Transcript, join_turns
from evald.records.trials import Score, Trial
from evald.subprocesses.process import OnEvent

if TYPE_CHECKING:
    from evald.transport.http import HttpClient


@dataclass(frozen=True, slots=True, kw_only=True)
class TargetContext:
    """What a run lends to its targets."""

    http: "HttpClient"
    # What the paths in evald.yaml and in the suite's file are relative to.
    config_folder: Path
    suite_folder: Path


async def _no_rate_limit() -> None:
    pass


@dataclass(frozen=True, slots=True, kw_only=True)
class Conversation:
    """All that one attempt says to a target, in one new session."""

    case: str
    inputs: Sequence[str]
    session_id: str
    trial_id: str
    context: dict[str, Any]
    # Awaited before each request after the attempt's first.
    wait_for_rate_limit: Callable[[], Awaitable[None]] = _no_rate_limit
    on_event: OnEvent | None = None

    async def turn_by_turn(self, say: Callable[[str], Awaitable[Transcript]]) -> Transcript:
        """Say each input in order, and join the replies into one transcript."""
        turns: list[Transcript] = []
        for text in self.inputs:
            if turns:
                await self.wait_for_rate_limit()
            turns.append(await say(text))
        return join_turns(turns)


Ask = Callable[[Conversation], Awaitable[Transcript]]


class AskedCase(Protocol):
    """What a target may know of the case that it is about to be asked."""

    @property
    def name(self) -> str: ...
    @property
    def timeout_seconds(self) -> float | None: ...
    @property
    def has_hooks(self) -> bool: ...
    @property
    def has_scorer(self) -> bool: ...
    @property
    def agent_ids(self) -> dict[str, str]: ...


class TargetClient(ABC):
    """A target that is open for one run. Its methods raise NoVerdict when they get no answer."""

    def for_trial(self, case: AskedCase) -> "TargetClient":
        """The client for one trial. One that keeps state from setup to teardown returns a new object."""
        return self

    @abstractmethod
    def attempt(self) -> AbstractAsyncContextManager[Ask]:
        """Get ready to be asked. What happens on the way in and out, such as an import, is off the clock."""

    async def set_up(self) -> None:  # noqa: B027
        """Run the trial's setup, if the case keeps one with its agent."""

    async def score(self) -> Score:
        """Apply the scorer that the case keeps with its agent."""
        raise NoVerdict("the target has no scorer")

    async def tear_down(self, trial: Trial | None) -> None:  # noqa: B027
        """Run the trial's teardown, if the case keeps one with its agent. `trial` is None if it was cancelled."""

    async def tool_names(self) -> list[str] | None:
        """The tools that the target has, if it can tell without a run."""
        return None

    async def close(self) -> None:  # noqa: B027
        """Release what the run used."""
