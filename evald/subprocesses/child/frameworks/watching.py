"""What the adapters have in common that watch a run through their framework's hooks."""

from __future__ import annotations

import contextlib
import sys
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

from .base import Adapter, Emit, Prompt, RunRecord
from .reachable import agents_named_by, with_sub_agents
from .recording import Recording

# The result of a call that was waiting when the user's next message came. evald approves nothing.
NOT_APPROVED = "The call did not run: the user sent another message instead of approving it."
# Only a caller of the Python API has many.
MAX_KNOWN_TARGETS = 100


@dataclass(frozen=True)
class WatchedRun:
    """A turn that evald watched."""

    # The framework's own result. A run that was blocked may have none.
    result: Any
    # In the `evald` format.
    reply: dict[str, Any]


@dataclass
class Session:
    """What an adapter keeps between the turns of a conversation."""

    # Both in the framework's own terms.
    history: Any = None
    context: Any = None
    # The agent that was last handed the conversation, or what a pause waits for.
    state: Any = None
    is_new: bool = True


class WatchingAdapter(Adapter):
    """Runs an agent under a `Recording`, which the framework's hooks fill, and carries its session over turns."""

    format = "evald"
    # The framework's module. Its hooks are installed only if the user's code has imported it.
    package: str

    def __init__(self) -> None:
        self._sessions: dict[str, Session] = {}
        # By the id of a target, which is kept so that its id isn't used again.
        self._agents: dict[int, tuple[Any, list[Any]]] = {}

    @property
    def is_imported(self) -> bool:
        return self.package in sys.modules

    @abstractmethod
    def listen(self, target: Any) -> None:
        """Install the hooks, unless they are in place. `target` is the agent or function that is about to run."""

    @abstractmethod
    async def run_turn(self, agent: Any, prompt: Prompt, session: Session, recording: Recording) -> WatchedRun:
        """Run the agent once, and bring the session up to date."""

    @abstractmethod
    def read(self, result: Any, recording: Recording) -> dict[str, Any]:
        """The reply for a result and what the hooks saw of its run, which may be nothing."""

    @abstractmethod
    def sub_agents_of(self, agent: Any) -> list[Any]:
        """The agents that this one may hand off to, or run from a tool, as far as that shows without a run."""

    @abstractmethod
    def own_tool_names(self, agent: Any) -> list[str] | None:
        """The agent's tools without those of its sub-agents, or None if it takes a run to tell."""

    @abstractmethod
    def own_secrets(self, agent: Any) -> list[str]:
        """The keys of the agent's own models."""

    def agents_in(self, target: Any) -> list[Any]:
        """An agent, or those that a function names, with all their sub-agents."""
        if id(target) not in self._agents:
            if len(self._agents) >= MAX_KNOWN_TARGETS:
                self._agents.clear()
            agents = with_sub_agents(agents_named_by(target, self.is_agent), self.sub_agents_of)
            self._agents[id(target)] = (target, agents)
        return self._agents[id(target)][1]

    def tool_names(self, agent: Any) -> list[str] | None:
        names: list[str] = []
        for each in self.agents_in(agent):
            own_names = self.own_tool_names(each)
            if own_names is None:
                return None
            names += own_names
        return list(dict.fromkeys(names))

    def secrets(self, agent: Any) -> list[str]:
        keys: list[str] = []
        # This is asked before every reply, so nothing in the user's objects may make it fail.
        with contextlib.suppress(Exception):
            for each in self.agents_in(agent) if self.is_imported else ():
                with contextlib.suppress(Exception):
                    keys += self.own_secrets(each)
        return keys

    def block_reason(self, error: Exception) -> str | None:
        """Why the run was blocked, if this is what a guardrail or a provider's refusal raises."""
        return None

    def can_read(self, result: Any, recording: Recording) -> bool:
        """Whether `read` takes what a function returned under this recording."""
        return self.is_result(result)

    def input_of(self, result: Any) -> str:
        """What the user said, if the result has it."""
        return ""

    async def run(self, agent: Any, prompt: Prompt, emit: Emit | None = None) -> WatchedRun:
        from . import listen_to_all

        self._listen_or_explain(agent)
        listen_to_all(agent)
        session = self._sessions.setdefault(prompt.session_id, Session())
        recording = Recording(prompt.report_call, emit)
        recording.framework = self.package
        recording.leader = getattr(agent, "name", None) or "agent"
        try:
            with recording.under_way():
                return await self.run_turn(agent, prompt, session, recording)
        except Exception as error:
            if reason := self.block_reason(error):
                return blocked_run(recording, reason)
            raise
        finally:
            session.is_new = False

    async def run_once(self, agent: Any, prompt: Prompt, emit: Emit | None = None) -> WatchedRun:
        """Run a conversation of one turn."""
        try:
            return await self.run(agent, prompt, emit)
        finally:
            self.end_session(agent, prompt.session_id)

    def _listen_or_explain(self, agent: Any) -> None:
        try:
            self.listen(agent)
        except ImportError as error:
            raise RuntimeError(f"this version of {self.package} lacks a hook that evald needs: upgrade it") from error

    def reply_of(self, result: Any) -> dict[str, Any]:
        return self.read(result, Recording())

    def runs_in(self, result: Any) -> list[RunRecord]:
        return [RunRecord(reply=self.reply_of(result), input=self.input_of(result))]

    def can_share_process(self, agent: Any) -> bool:
        return True

    def end_session(self, agent: Any, session_id: str) -> None:
        self._sessions.pop(session_id, None)


def blocked_run(recording: Recording, reason: str) -> WatchedRun:
    """The turn of a run that a guardrail or the provider ended with an exception."""
    return WatchedRun(None, recording.reply("", status="blocked", end_reason=reason))


def paused(recording: Recording, detail: str = "") -> dict[str, Any]:
    """The ending of a run that waits for a person."""
    names = ", ".join(dict.fromkeys(call.name for call in recording.calls if call.status == "paused"))
    reason = f"{names} is waiting for a person" if names else detail or "it is waiting for a person"
    return {"status": "paused", "end_reason": f"the run is paused: {reason}"}
