"""What a child loads from an evals file, which is a module with a CASES tuple."""

from __future__ import annotations

import asyncio
import base64
import pickle
from collections import Counter
from types import ModuleType, SimpleNamespace
from typing import Any

from .frameworks import tool_names
from .frameworks.agno_cases import ADAPTER, CaseSteps, agent_of, is_case, unread_fields
from .frameworks.agno_models import describe_model
from .frameworks.base import Emit
from .frameworks.watched_cases import WatchedCaseSteps, describe_any_case, steps_for, watching_adapter

# What teardown is given when the trial didn't get to its end.
UNFINISHED = {
    **dict.fromkeys(("agent_id", "team_id", "output", "judge_passed", "judge_reason", "judge_score")),
    "reliability_passed": None,
    "passed": False,
    "timed_out": False,
    "skipped": False,
    "tools_called": (),
    "session_id": "",
    "duration_seconds": 0.0,
    "error": "the trial was interrupted",
}


def _describe_with_judge(case: Any) -> dict[str, Any]:
    keys = describe_any_case(case)
    judge_model = getattr(case, "judge_model", None)
    if "criteria" in keys and judge_model is not None:
        try:
            keys["judge"] = describe_model(judge_model)
        except ValueError as error:
            keys["judge"] = {"problem": str(error)}
    return keys


class LoadedEvalsFile:
    """The cases of one file, and the one trial under way. Each public method is an action that evald may ask for."""

    def __init__(self, module: ModuleType) -> None:
        if not isinstance(getattr(module, "CASES", None), (list, tuple)):
            raise LookupError("the file has no CASES tuple")
        self._cases = list(module.CASES)
        for case in self._cases:
            if not is_case(case):
                raise TypeError(
                    f"CASES holds a {type(case).__name__}, which isn't a Case with a name, an input and an agent"
                )
        uses = Counter(getattr(case, "session_id", None) for case in self._cases)
        self._shared_sessions = {session for session, count in uses.items() if session and count > 1}
        self._steps: CaseSteps | None = None
        # The name of the case that has been set up, until it is torn down.
        self.pending_teardown: str | None = None

    def _case(self, name: str) -> Any:
        for case in self._cases:
            if str(case.name).strip() == name:
                return case
        raise LookupError(f"the file no longer has a case named {name}")

    def _steps_of(self, name: str) -> CaseSteps:
        """A process that replaces a killed one joins the trial midway."""
        case = self._case(name)
        if self._steps is None or self._steps.case.name != case.name:
            self._steps = self._new_steps(case)
        return self._steps

    def _new_steps(self, case: Any) -> CaseSteps:
        steps = steps_for(case)
        if steps.case.session_id in self._shared_sessions:
            steps.case.session_id = None  # evald gives each repetition of the conversation a new one.
        return steps

    def _describe(self, case: Any) -> dict[str, Any]:
        keys = _describe_with_judge(case)
        if getattr(case, "session_id", None) in self._shared_sessions:
            keys["agno"]["shared_session"] = str(case.session_id)
        return {**keys, "unread_fields": unread_fields(case)}

    def agents(self) -> list[Any]:
        """Each agent and team of the file, once."""
        return list({id(agent): agent for agent in map(agent_of, self._cases)}.values())

    def describe(self) -> list[dict[str, Any]]:
        """Every case as config, with the settings of its own `judge`, and its `unread_fields`."""
        return [self._describe(case) for case in self._cases]

    def tool_names(self, name: str) -> list[str] | None:
        """The tools of a case's agent."""
        agent = agent_of(self._case(name))
        return tool_names(agent) if watching_adapter(agent) else ADAPTER.tool_names(agent)

    async def set_up(self, name: str) -> str | None:
        """Start a trial. Returns a copy of the context, in case this process has to be killed before the teardown."""
        steps = self._steps = self._new_steps(self._case(name))
        await steps.set_up()
        self.pending_teardown = name if steps.case.setup or steps.case.teardown else None
        try:
            return base64.b64encode(pickle.dumps(steps.context)).decode()
        except Exception:
            return None

    async def ask(self, name: str, session_id: str, stream: bool, emit: Emit) -> dict[str, Any]:
        """Run the case's agent, and return its reply with the reply's format."""
        steps = self._steps_of(name)
        # In a task of its own, so that whatever the agent leaves open can't cancel the teardown.
        await asyncio.ensure_future(steps.ask(session_id, emit if stream else None))
        if isinstance(steps, WatchedCaseSteps) and steps.run:
            return {"format": "evald", "reply": steps.run.reply}
        return {"format": ADAPTER.format, "reply": ADAPTER.reply_of(steps.response)}

    async def score(self, name: str) -> dict[str, Any]:
        """Apply the case's scorer to the run."""
        return await self._steps_of(name).apply_scorer()

    async def tear_down(self, name: str, result: dict[str, Any], saved_context: str | None = None) -> bool:
        """End the trial, and say whether its teardown returned False.

        `saved_context` is what `set_up` returned in another process.
        """
        steps = self._steps_of(name)
        self.pending_teardown = None
        if saved_context:
            steps.context = pickle.loads(base64.b64decode(saved_context))
        fields = {**UNFINISHED, **result, "response": steps.response, "score": steps.score}
        fields["tools_called"] = tuple(fields["tools_called"])
        return await steps.tear_down(SimpleNamespace(name=name, tags=steps.case.tags, **fields))

    async def abandon(self) -> None:
        """Run the teardown that is pending, as the process is about to end."""
        if self.pending_teardown:
            await self.tear_down(self.pending_teardown, {})
