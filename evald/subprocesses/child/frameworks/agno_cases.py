"""The `Case` objects of an evals file, in Agno's style: what they say as config, and the steps of their trials."""

from __future__ import annotations

import asyncio
import copy
import inspect
from types import SimpleNamespace
from typing import Any, Callable

from .agno import AgnoAdapter
from .base import Emit

RUN_OPTIONS = ("session_state", "dependencies", "metadata", "knowledge_filters")
ADAPTER = AgnoAdapter()

# What a `Case` class of the file's own may leave out.
DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(("agent", "team", "timeout_seconds", "criteria", "judge_model", "expected_tool_calls")),
    **dict.fromkeys(("setup", "teardown", "scorer", "expected", "session_id", "user_id", *RUN_OPTIONS)),
    "tags": (),
    "judge_mode": "binary",
    "judge_threshold": 7,
    "allow_additional_tool_calls": True,
}


def is_case(value: Any) -> bool:
    """Whether the object can be taken for a `Case`: evald's, Agno's, or the file's own."""
    has_agent = getattr(value, "agent", None) is not None or getattr(value, "team", None) is not None
    return has_agent and hasattr(value, "name") and hasattr(value, "input")


def with_defaults(case: Any) -> Any:
    """The fields of a case, with Agno's defaults for those that its class lacks."""
    fields = {name: getattr(case, name, default) for name, default in DEFAULTS.items()}
    return SimpleNamespace(name=case.name, input=case.input, **fields)


def unread_fields(case: Any) -> list[str]:
    """The fields that a class of the file's own adds and this case fills, some of which may be meant as checks."""
    names = (
        getattr(case, "__dataclass_fields__", None) or getattr(case, "_fields", None) or getattr(case, "__dict__", ())
    )
    added = [name for name in names if name not in (*DEFAULTS, "name", "input") and not name.startswith("_")]
    return [name for name in added if isinstance(getattr(case, name), (str, list, tuple, dict)) and getattr(case, name)]


def agent_of(case: Any) -> Any:
    """The agent or the team that the case asks."""
    return case.team if getattr(case, "agent", None) is None else case.agent


def _text_of(input: Any) -> str:
    """An input is text, or a Message whose content is text or a list of parts."""
    content = input if isinstance(input, str) else input.content or ""
    parts = content if isinstance(content, list) else [content]
    texts = [part.get("text") if isinstance(part, dict) else part for part in parts]
    return "\n".join(text for text in texts if isinstance(text, str))


def describe_case(case: Any) -> dict[str, Any]:
    """The case as a suite's case keys. Under `agno` is what stays in code."""
    case = with_defaults(case)
    keys = {
        "name": case.name,
        "input": _text_of(case.input),
        "tags": case.tags,
        "timeout_seconds": case.timeout_seconds,
    }
    # Agno makes no tool check without expected calls, even in strict mode.
    if case.expected_tool_calls:
        keys["expected_tool_calls"] = case.expected_tool_calls
        keys["allow_additional_tool_calls"] = case.allow_additional_tool_calls
    if case.criteria:
        keys["criteria"] = case.criteria
        keys["judge_mode"] = case.judge_mode
        keys["judge_threshold"] = case.judge_threshold
    agent = agent_of(case)
    id_key = "team_id" if case.agent is None else "agent_id"
    keys["agno"] = {
        id_key: agent.id or agent.name or case.name,
        "hooks": bool(case.setup or case.teardown),
        "scorer": None if case.scorer is None else type(case.scorer).__name__,
        "expected": case.expected if isinstance(case.expected, (str, int, float)) else None,
    }
    return keys


def _own_copy(value: Any) -> Any:
    """A run may change its session state, and the next trial must not see that. Live clients can't be copied."""
    try:
        return copy.deepcopy(value)
    except Exception:
        return {key: _own_copy(item) for key, item in value.items()} if type(value) is dict else value


async def _call_hook(hook: Any, *arguments: Any) -> Any:
    if inspect.iscoroutinefunction(hook):
        return await hook(*arguments)
    result = await asyncio.to_thread(hook, *arguments)
    return await result if inspect.isawaitable(result) else result


class CaseSteps:
    """The steps of one trial of a `Case` that run beside its agent, and what they hand on to each other."""

    def __init__(self, case: Any) -> None:
        self.case = with_defaults(case)
        # What setup returned, the agent's run, and the scorer's score.
        self.context: Any = None
        self.response: Any = None
        self.score: Any = None

    async def set_up(self) -> None:
        """Run the case's setup."""
        if self.case.setup:
            self.context = await _call_hook(self.case.setup)

    async def ask(self, session_id: str, emit: Emit | None, on_event: Callable[[Any], None] | None = None) -> None:
        """Run the agent. `session_id` stands in for the ids that the case doesn't set."""
        case = self.case
        options = {key: getattr(case, key) or session_id for key in ("session_id", "user_id")}
        for key in RUN_OPTIONS:
            if getattr(case, key) is not None:
                options[key] = _own_copy(getattr(case, key))
        self.response = await ADAPTER.run_with_options(
            agent_of(case), case.input, options, emit=emit, on_event=on_event
        )

    async def apply_scorer(self) -> dict[str, Any]:
        """Have the case's scorer grade the run."""
        score = await self.case.scorer.ascore(self.response, self.case.expected)
        described = {"passed": bool(score.passed), "value": float(score.value), "reason": score.reason}
        self.score = score
        return described

    async def tear_down(self, result: Any) -> bool:
        """Run the case's teardown, and say whether it returned False. `result` has the fields of Agno's CaseResult."""
        if not self.case.teardown:
            return False
        return await _call_hook(self.case.teardown, self.context, result) is False
