"""A `Case` whose agent is one that evald watches, such as a pydantic-ai agent or a graph."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any, Callable

from . import adapter_for_agent
from .agno_cases import CaseSteps, agent_of, describe_case, with_defaults
from .base import Emit, Prompt
from .watching import WatchedRun, WatchingAdapter


def watching_adapter(agent: Any) -> WatchingAdapter | None:
    """The adapter that watches this agent, if one does."""
    adapter = adapter_for_agent(agent)
    return adapter if isinstance(adapter, WatchingAdapter) else None


def describe_any_case(case: Any) -> dict[str, Any]:
    """The case as a suite's case keys, whatever the framework of its agent."""
    if watching_adapter(agent_of(case)) is None:
        return describe_case(case)
    fields = with_defaults(case)
    fields.agent = SimpleNamespace(id=None, name=getattr(agent_of(case), "name", None))
    return describe_case(fields)


class WatchedCaseSteps(CaseSteps):
    """The steps of one trial. Hooks and the scorer get the framework's own result."""

    def __init__(self, case: Any, adapter: WatchingAdapter) -> None:
        super().__init__(case)
        self._adapter = adapter
        self.run: WatchedRun | None = None
        # In the `evald` format, by id. They are known even if the run raises.
        self.calls: dict[str, dict[str, Any]] = {}

    async def ask(self, session_id: str, emit: Emit | None, on_event: Callable[[Any], None] | None = None) -> None:
        case = self.case
        agent = agent_of(case)
        context = {**(case.session_state or {}), **(case.dependencies or {})}
        prompt = Prompt(
            case.input, session_id, case.user_id, context, lambda call: self.calls.update({call["id"]: call})
        )
        self.run = await self._adapter.run_once(agent, prompt, emit)
        self.response = self.run.result


def steps_for(case: Any) -> CaseSteps:
    """The steps of one trial of a case."""
    adapter = watching_adapter(agent_of(case))
    return WatchedCaseSteps(case, adapter) if adapter else CaseSteps(case)
