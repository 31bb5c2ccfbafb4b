"""An Agno evals file: a module with a CASES tuple."""

from __future__ import annotations

import asyncio
import base64
import copy
import inspect
import pickle
from types import ModuleType, SimpleNamespace
from typing import Any

from . import agno_objects
from .agno_objects import Emit

CHECK_FIELDS = ("criteria", "judge_mode", "judge_threshold", "expected_tool_calls", "allow_additional_tool_calls")
RUN_OPTIONS = ("session_state", "dependencies", "metadata", "knowledge_filters")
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


def _runner(case: Any) -> Any:
    return case.agent if case.agent is not None else case.team


def _text_of(input: Any) -> str:
    """An input is text, or a Message whose content is text or a list of parts."""
    content = input if isinstance(input, str) else input.content or ""
    parts = content if isinstance(content, list) else [content]
    texts = [part.get("text") if isinstance(part, dict) else part for part in parts]
    return "\n".join(text for text in texts if isinstance(text, str))


def describe_case(case: Any) -> dict[str, Any]:
    """A case as evald's case keys, and under `agno` what stays behind in this process."""
    text = _text_of(case.input)
    described = {"name": case.name, "input": text, "tags": case.tags, "timeout_seconds": case.timeout_seconds}
    described.update({field: getattr(case, field) for field in CHECK_FIELDS})
    if not case.expected_tool_calls:
        # Agno makes no tool check without expected calls, even in strict mode.
        del described["expected_tool_calls"], described["allow_additional_tool_calls"]
    if not case.criteria:
        del described["criteria"], described["judge_mode"], described["judge_threshold"]
    runner = _runner(case)
    described["agno"] = {
        "agent_id" if case.agent is not None else "team_id": runner.id or runner.name or case.name,
        "hooks": bool(case.setup or case.teardown),
        "scorer": type(case.scorer).__name__ if case.scorer is not None else None,
        "expected": case.expected if isinstance(case.expected, (str, int, float)) else None,
    }
    if case.criteria and case.judge_model is not None:
        try:
            described["judge"] = agno_objects.describe_model(case.judge_model)
        except ValueError as error:
            described["judge"] = {"problem": str(error)}
    return described


def _own_copy(value: Any) -> Any:
    """A run may change its session state, and the next trial must not see that. Live clients can't be copied."""
    try:
        return copy.deepcopy(value)
    except Exception:
        return {key: _own_copy(item) for key, item in value.items()} if type(value) is dict else value


def run_options(case: Any, session_id: str) -> dict[str, Any]:
    """`session_id` stands in for the ids that the case doesn't set."""
    given = {key: _own_copy(getattr(case, key)) for key in RUN_OPTIONS if getattr(case, key, None) is not None}
    return {**given, **{key: getattr(case, key, None) or session_id for key in ("session_id", "user_id")}}


def describe_score(score: Any) -> dict[str, Any]:
    return {"passed": bool(score.passed), "value": float(score.value), "reason": score.reason}


async def call_hook(hook: Any, *arguments: Any) -> Any:
    outcome = hook(*arguments) if inspect.iscoroutinefunction(hook) else await asyncio.to_thread(hook, *arguments)
    return await outcome if inspect.isawaitable(outcome) else outcome


class CasesFile:
    """Each method is an action of the exchange. The state is that of the one trial under way."""

    def __init__(self, module: ModuleType, emit: Emit) -> None:
        if not isinstance(getattr(module, "CASES", None), (list, tuple)):
            raise LookupError("the file has no CASES tuple")
        self._all = list(module.CASES)
        for case in self._all:
            if not hasattr(case, "expected_tool_calls"):
                raise TypeError(f"CASES holds a {type(case).__name__}, which isn't a Case")
        self._emit = emit
        self.pending_teardown: str | None = None
        self._context = self._response = self._score = None

    def _case(self, name: str) -> Any:
        for case in self._all:
            if str(case.name).strip() == name:
                return case
        raise LookupError(f"the file no longer has a case named {name}")

    def agents(self) -> list[Any]:
        return list({id(runner): runner for runner in map(_runner, self._all)}.values())

    def describe(self) -> list[dict[str, Any]]:
        return [describe_case(case) for case in self._all]

    def tool_names(self, name: str) -> list[str] | None:
        return agno_objects.tool_names(_runner(self._case(name)))

    async def set_up(self, name: str) -> str | None:
        """Returns a copy of the context, in case this process has to be killed before the teardown."""
        case = self._case(name)
        self._context = self._response = self._score = None
        if case.setup:
            self._context = await call_hook(case.setup)
        self.pending_teardown = name if case.setup or case.teardown else None
        try:
            return base64.b64encode(pickle.dumps(self._context)).decode()
        except Exception:
            return None

    async def ask(self, name: str, input: str, session_id: str, stream: bool) -> dict[str, Any]:
        case = self._case(name)
        running = agno_objects.run_agent(
            _runner(case),
            input if isinstance(case.input, str) else case.input,
            self._emit if stream else None,
            **run_options(case, session_id),
        )
        # In a task of its own, so that whatever the agent leaves open can't cancel the teardown.
        self._response = await asyncio.ensure_future(running)
        return agno_objects.dump_run(self._response)

    async def score(self, name: str) -> dict[str, Any]:
        case = self._case(name)
        self._score = await case.scorer.ascore(self._response, case.expected)
        return describe_score(self._score)

    async def tear_down(self, name: str, result: dict[str, Any], saved_context: str | None = None) -> None:
        case, self.pending_teardown = self._case(name), None
        if saved_context:
            self._context = pickle.loads(base64.b64decode(saved_context))
        if case.teardown:
            fields = {**UNFINISHED, **result, "response": self._response, "score": self._score}
            fields["tools_called"] = tuple(fields["tools_called"])
            await call_hook(case.teardown, self._context, SimpleNamespace(name=name, tags=case.tags, **fields))

    async def abandon(self) -> None:
        if self.pending_teardown:
            await self.tear_down(self.pending_teardown, {})
