"""The tool-call check in Upsonic's style."""

import asyncio
from collections import Counter
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from pydantic import BaseModel

from evald.checks.tools import ToolFindings, ToolsCheck
from evald.config.case import CaseConfig
from evald.evals.answers import read_answer
from evald.evals.base import print_rows, run_id_of
from evald.evals.blocking import blocking
from evald.evals.errors import BadArgument, WrongType, assert_passed
from evald.evals.graded import GradedCase, make_case
from evald.records.trials import TrialStatus
from evald.report.text import count, status_text
from evald.runner.grading import grade


class ToolCallCheck(BaseModel):
    """How often one expected tool ran. Only clean executions count."""

    tool_name: str
    was_called: bool
    times_called: int


class ReliabilityEvaluationResult(BaseModel):
    """The verdict of a ReliabilityEvaluator, with the names of the tools behind it."""

    passed: bool
    # `error` is no verdict: the task failed, paused or never ran, or doesn't show its calls.
    status: TrialStatus
    summary: str
    expected_tool_calls: list[str]
    # Every call that was asked for, whatever came of it.
    actual_tool_calls: list[str]
    checks: list[ToolCallCheck]
    missing_tool_calls: list[str]
    unexpected_tool_calls: list[str]
    run_id: str

    def assert_passed(self) -> None:
        """Raise AssertionError unless it passed."""
        __tracebackhide__ = True
        reasons = [] if self.passed else [self.summary]
        assert_passed("Reliability evaluation", failures=reasons if self.status == "fail" else [], errors=reasons)


def _print(result: ReliabilityEvaluationResult) -> None:
    rows: dict[str, object] = {
        "Status": status_text(result.status),
        "Summary": result.summary,
        "Expected": [f"{check.tool_name} ({count(check.times_called, 'clean call')})" for check in result.checks],
        "Actual": result.actual_tool_calls,
    }
    print_rows(None, "Reliability Check", rows)


@dataclass
class ReliabilityEvaluator:
    """Checks the tool calls of a task, a list of tasks or a graph that has already been run."""

    expected_tool_calls: list[str]
    order_matters: bool = False
    exact_match: bool = False
    promptlayer: None = None
    # Its name labels the stored result.
    agent_under_test: Any = None
    _: KW_ONLY
    name: str | None = None
    db: Any = field(default=None, repr=False)

    def __post_init__(self) -> None:
        names = self.expected_tool_calls
        if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
            raise WrongType("`expected_tool_calls` should be a list of tool names.")
        if self.promptlayer is not None:
            raise BadArgument("evald can't log to `promptlayer`. Remove it; `db=` stores the result.")
        self._case("")

    def _case(self, input: str) -> CaseConfig:
        keys = {key: getattr(self, key) for key in ("expected_tool_calls", "order_matters", "exact_match")}
        return make_case("ReliabilityEvaluator", {"name": self.name or "reliability", "input": input, **keys})

    def run(self, run_result: Any, print_results: bool = True) -> ReliabilityEvaluationResult:
        """Check the calls of a task, a list of tasks, a graph or a Transcript."""
        answer = read_answer(run_result, "run_result")
        case = self._case(answer.input)
        calls = answer.transcript.tool_calls or ()
        trial = blocking(grade(case, answer, calls_only=True))
        findings = ToolFindings.of(trial.verdicts)
        check = case.check(ToolsCheck)
        assert check
        expected = [entry.name for entry in check.expected_tool_calls or ()]
        ran = Counter(call.name for call in calls if call.status == "ok")
        agent = getattr(self.agent_under_test, "name", None)
        graded = GradedCase(case, [trial], {"agent": str(agent)} if agent else answer.agent_ids)
        result = ReliabilityEvaluationResult(
            passed=trial.status == "pass",
            status=trial.status,
            summary=trial.reason or "All reliability checks passed.",
            expected_tool_calls=expected,
            actual_tool_calls=[call.name for call in calls],
            checks=[ToolCallCheck(tool_name=name, was_called=name in ran, times_called=ran[name]) for name in expected],
            missing_tool_calls=findings.missing,
            unexpected_tool_calls=sorted(findings.unexpected),
            run_id=run_id_of(self.db, [graded], name=case.name, made_by=type(self).__name__),
        )
        if print_results:
            _print(result)
        return result

    async def arun(self, run_result: Any, print_results: bool = True) -> ReliabilityEvaluationResult:
        """The async form of `run`."""
        return await asyncio.to_thread(self.run, run_result, print_results)
