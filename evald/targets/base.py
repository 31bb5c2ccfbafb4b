"""What the runner expects of a target."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evald.config.case import CaseConfig
from evald.records.transcript import Transcript, join_turns
from evald.records.trials import Trial, Verdict
from evald.subprocesses.process import OnEvent
from evald.transport.http import HttpClient
from evald.transport.limits import RateLimiter


@dataclass(frozen=True, slots=True, kw_only=True)
class TargetContext:
    http: HttpClient
    # What the paths in evald.yaml and in the suite's file are relative to.
    config_folder: Path
    suite_folder: Path


@dataclass(frozen=True, slots=True, kw_only=True)
class TargetRequest:
    case: str
    inputs: Sequence[str]
    session_id: str
    trial_id: str
    context: dict[str, Any]
    # Awaited before each request after the attempt's first, to keep to the rate limit.
    pace: Callable[[], Awaitable[None]] = RateLimiter(None).wait
    on_event: OnEvent | None = None


Ask = Callable[[TargetRequest], Awaitable[Transcript]]


async def converse(request: TargetRequest, say: Callable[[str], Awaitable[Transcript]]) -> Transcript:
    turns: list[Transcript] = []
    for text in request.inputs:
        if turns:
            await request.pace()
        turns.append(await say(text))
    return join_turns(turns)


class Target:
    """Lives for one run. Its methods raise NoVerdict when they have no answer."""

    def for_trial(self, case: CaseConfig) -> "Target":
        """A target that keeps state from a trial's setup to its teardown returns a new object here."""
        return self

    def attempt(self) -> AbstractAsyncContextManager[Ask]:
        """Get ready to be asked. What happens on the way in and out, such as an import, is off the clock."""
        raise NotImplementedError

    async def set_up(self) -> None:
        """Run the trial's setup, where the case keeps one with its agent."""

    async def score(self) -> Verdict | None:
        """Apply a check that the case keeps with its agent."""
        return None

    async def tear_down(self, trial: Trial | None) -> None:
        """`trial` is None if it was cancelled."""

    async def model_identity(self) -> str | None:
        """The model that the target says it uses, if it can tell without a run."""
        return None

    async def tool_names(self) -> list[str] | None:
        """The tools that the target has, if it can tell without a run."""
        return None

    async def close(self) -> None:
        """Release what the run used."""


class RemoteTarget(Target):
    """A target that needs no getting ready."""

    async def ask(self, request: TargetRequest) -> Transcript:
        raise NotImplementedError

    def attempt(self) -> AbstractAsyncContextManager[Ask]:
        return nullcontext(self.ask)
