"""The tool-call check in Agno's style."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from rich.console import Console

from evald.checks.tools import ToolFindings, ToolsCheck
from evald.config.case import CaseConfig
from evald.evals.answers import GivenAnswer, read_answer
from evald.evals.base import Eval, print_rows
from evald.evals.blocking import blocking
from evald.evals.errors import BadArgument, assert_passed
from evald.evals.graded import GradedCase, make_case
from evald.records.trials import Trial, TrialStatus
from evald.report.text import STYLES, plain
from evald.runner.grading import grade

EvalStatus = Literal["PASSED", "FAILED", "ERROR"]
EVAL_STATUSES: dict[TrialStatus, EvalStatus] = {"pass": "PASSED", "fail": "FAILED", "error": "ERROR"}
# A name, or `{name, arguments, result, times}` as in a suite.
ExpectedCalls = Sequence[str | Mapping[str, Any]]


@dataclass
class ReliabilityResult:
    """The verdict of a ReliabilityEval, with the names of the tools behind it."""

    run_id: str
    # ERROR is no verdict: the run failed or paused, or doesn't show its calls.
    eval_status: EvalStatus
    # The unexpected calls that strict mode fails.
    failed_tool_calls: list[str]
    passed_tool_calls: list[str]
    additional_tool_calls: list[str] = field(default_factory=list)
    missing_tool_calls: list[str] = field(default_factory=list)
    failed_argument_checks: list[str] = field(default_factory=list)
    passed_argument_checks: list[str] = field(default_factory=list)
    reason: str | None = None

    @property
    def passed(self) -> bool:
        return self.eval_status == "PASSED"

    def assert_passed(self) -> None:
        """Raise AssertionError unless it passed."""
        __tracebackhide__ = True
        reasons = [] if self.passed else [self.reason or self.eval_status]
        assert_passed("ReliabilityEval", failures=reasons if self.eval_status == "FAILED" else [], errors=reasons)

    def print_eval(self, console: Console | None = None) -> None:
        """Print it as a table."""
        style = next((STYLES[status] for status, word in EVAL_STATUSES.items() if word == self.eval_status), "")
        rows: dict[str, object] = {
            "Evaluation Status": plain(self.eval_status, style),
            "Reason": self.reason,
            "Failed Tool Calls": self.failed_tool_calls,
            "Passed Tool Calls": self.passed_tool_calls,
            "Additional Tool Calls": self.additional_tool_calls,
            "Missing Tool Calls": self.missing_tool_calls,
            "Failed Argument Checks": self.failed_argument_checks,
            "Passed Argument Checks": self.passed_argument_checks,
        }
        print_rows(console, "Reliability Summary", rows)


def _result(run_id: str, case: CaseConfig, answer: GivenAnswer, trial: Trial) -> ReliabilityResult:
    if trial.status == "error":
        return ReliabilityResult(run_id, "ERROR", [], [], reason=trial.reason)
    check = case.check(ToolsCheck)
    assert check
    findings = ToolFindings.of(trial.verdicts)
    calls = answer.transcript.tool_calls or ()
    with_arguments = list(check.expected_tool_call_arguments or ())
    others = []
    if check.expected_tool_calls is not None:
        named = {entry.name for entry in check.expected_tool_calls}.union(with_arguments)
        others = [call.name for call in calls if call.name not in named]
    return ReliabilityResult(
        run_id=run_id,
        eval_status=EVAL_STATUSES[trial.status],
        failed_tool_calls=others if check.strict else [],
        passed_tool_calls=[call.name for call in calls if call.status == "ok" and call.name not in others],
        additional_tool_calls=[] if check.strict else others,
        missing_tool_calls=findings.missing,
        failed_argument_checks=findings.called_wrongly,
        passed_argument_checks=[name for name in with_arguments if name not in findings.wrong_arguments],
        reason=trial.reason,
    )


@dataclass
class ReliabilityEval(Eval):
    """Checks the tool calls of a run that has already been made. Strict by default: any other call fails it."""

    name: str | None = None
    agent_response: Any = None
    team_response: Any = None
    expected_tool_calls: ExpectedCalls | None = None
    allow_additional_tool_calls: bool = False
    expected_tool_call_arguments: Mapping[str, Mapping[str, Any] | Sequence[Mapping[str, Any]]] | None = None
    # Of the last run.
    result: ReliabilityResult | None = None

    def run(self, *, print_results: bool = False) -> ReliabilityResult:
        """Check the calls."""
        if (self.agent_response is None) == (self.team_response is None):
            raise BadArgument("ReliabilityEval needs one of `agent_response` and `team_response`, and only one.")
        if isinstance(self.expected_tool_calls, list | tuple) and any(map(callable, self.expected_tool_calls)):
            raise BadArgument("`expected_tool_calls` should hold the tools' names, not their functions.")
        argument = "team_response" if self.agent_response is None else "agent_response"
        answer = read_answer(getattr(self, argument), argument)
        keys = {
            "name": self.name or "reliability",
            "input": answer.input,
            "expected_tool_calls": self.expected_tool_calls,
            "expected_tool_call_arguments": self.expected_tool_call_arguments,
            # With no list of names, as in Agno, no call is an additional one.
            "allow_additional_tool_calls": self.expected_tool_calls is None or self.allow_additional_tool_calls,
        }
        case = make_case("ReliabilityEval", keys)
        trial = blocking(grade(case, answer, calls_only=True))
        run_id = self._store([GradedCase(case, [trial], answer.agent_ids)], case.name)
        result = self.result = _result(run_id, case, answer, trial)
        self._save(result)
        if self._prints_results(print_results):
            result.print_eval()
        return result

    async def arun(self, *, print_results: bool = False) -> ReliabilityResult:
        """The async form of `run`."""
        return await asyncio.to_thread(self.run, print_results=print_results)
