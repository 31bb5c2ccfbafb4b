"""The interface that every framework's adapter has."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Callable

# Takes {"text"} or {"tool", "arguments"} while an agent works, to be shown.
Emit = Callable[[dict[str, Any]], None]


@dataclass(frozen=True)
class Prompt:
    """One input for an agent, and the session that it belongs to."""

    input: Any
    session_id: str
    # None means that the agent is the caller's own object, which must be left as it was.
    user_id: str | None = None
    # The case's `context`, without `user_id`.
    context: dict[str, Any] = field(default_factory=dict)
    # Takes each call as it begins, in the `evald` format, so that it is known even if the run is killed.
    # A call with the same `id` replaces the earlier one.
    report_call: Callable[[dict[str, Any]], None] = lambda call: None


@dataclass(frozen=True)
class RunRecord:
    """One run that a user handed to the Python API, in JSON's types."""

    # In the adapter's reply format.
    reply: dict[str, Any]
    input: str = ""
    # {"agent": id} or {"team": id}, where that is known.
    agent_ids: dict[str, str] = field(default_factory=dict)
    seconds: float = 0.0
    session_id: str | None = None
    # Its id, and then that of the run that it continues, if it has them.
    run_ids: tuple[str, ...] = ()
    # Why it can't be graded, if the reply doesn't say.
    problem: str | None = None


class Adapter(ABC):
    """Runs the agents of one framework and reads their results. It tells them by their classes, and imports none."""

    # The reply format that reads what `reply_of` returns.
    format: str
    # What its agents and its results are called in messages.
    agents_in_words: str
    results_in_words: str
    # The framework's own tools, through which one agent reaches another.
    delegation_tools: frozenset[str] = frozenset()
    # Other tools that it gives an agent when a run starts, which a list of the agent's tools leaves out.
    unlisted_tools: frozenset[str] = frozenset()
    # What leaves no sign when it runs an agent, and the cure: one sentence for each.
    blind_spots: tuple[str, ...] = ()
    # Whether `run_sync` should be used where the caller has no event loop.
    has_sync_run = False

    @abstractmethod
    def is_agent(self, value: Any) -> bool:
        """Whether `run` can run this object."""

    @abstractmethod
    def is_result(self, value: Any) -> bool:
        """Whether this object is the result of a run."""

    @abstractmethod
    async def run(self, agent: Any, prompt: Prompt, emit: Emit | None = None) -> Any:
        """Run the agent, and return its result. With `emit`, it may report its text and calls as they happen."""

    @abstractmethod
    def reply_of(self, result: Any) -> dict[str, Any]:
        """A result as a reply in the adapter's format."""

    @abstractmethod
    def runs_in(self, result: Any) -> list[RunRecord]:
        """The runs in a result that was handed to the Python API, in order. A test may have built it by hand."""

    def can_share_process(self, agent: Any) -> bool:
        """Whether several trials may run the agent at once in one process, unless the user says otherwise."""
        return False

    def end_session(self, agent: Any, session_id: str) -> None:  # noqa: B027
        """Forget what `run` kept of a conversation."""

    def run_sync(self, agent: Any, prompt: Prompt) -> Any:
        """Run the agent on the caller's thread."""
        raise NotImplementedError

    def agent_ids(self, agent: Any) -> dict[str, str]:
        """What stored results call the agent: {"agent": id} or {"team": id}. Empty if it has no id or name."""
        label = getattr(agent, "id", None) or getattr(agent, "name", None)
        return {"agent": str(label)} if label else {}

    def tool_names(self, agent: Any) -> list[str] | None:
        """The agent's tools, or None if that can't be told without running it."""
        return None

    def secrets(self, agent: Any) -> list[str]:
        """The keys of the models in an object that is shaped like one of its agents."""
        return []
