"""The judge's score of an answer against an expected one, in Agno's style."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

from evald.checks.accuracy import AccuracyCheck
from evald.config.case import CaseConfig
from evald.evals.answers import GivenAnswer, read_output
from evald.evals.asking import ask, ask_async, require_askable
from evald.evals.blocking import blocking
from evald.evals.errors import BadArgument
from evald.evals.graded import GradedCase, grade_with_judge, make_case
from evald.evals.judged import Evaluation, JudgedEval, JudgedResult, evaluation_fields
from evald.evals.judges import guidelines_of, judge_config
from evald.judge.config import JudgeConfig
from evald.subprocesses.child.frameworks import adapter_for_agent


@dataclass(kw_only=True)
class AccuracyEvaluation(Evaluation):
    """The judge's score of one answer against the expected one."""

    expected_output: str

    def _standard(self) -> dict[str, object]:
        return {"Expected Output": self.expected_output}


class AccuracyResult(JudgedResult[AccuracyEvaluation]):
    """The evaluations of one run of an AccuracyEval, and their scores."""

    eval_name = "AccuracyEval"


@dataclass(frozen=True, slots=True)
class _Setup:
    case: CaseConfig
    judge: JudgeConfig
    guidelines: str | None


@dataclass
class AccuracyEval(JudgedEval):
    """Runs an agent `num_iterations` times, and has each answer scored from 1 to 10."""

    input: str | Callable[[], str]
    expected_output: str | Callable[[], str]
    # An agent of a supported framework, or a function from the input to a text, a run's result or a Transcript.
    agent: Any = field(default=None, repr=False)
    team: Any = field(default=None, repr=False)
    _: KW_ONLY
    num_iterations: int = 1
    additional_context: str | None = None
    # The score at which an answer counts as passed.
    threshold: float = 7
    # Of the last run.
    result: AccuracyResult | None = None

    def _setup(self) -> _Setup:
        keys = {
            "name": self.name or "accuracy",
            "input": [self.input() if callable(self.input) else self.input],
            "expected_output": self.expected_output() if callable(self.expected_output) else self.expected_output,
            "judge_threshold": self.threshold,
        }
        case = make_case("AccuracyEval", keys)
        judge = judge_config(self.model, self.evaluator_agent)
        guidelines = guidelines_of(
            self.evaluator_agent,
            additional_guidelines=self.additional_guidelines,
            additional_context=self.additional_context,
        )
        return _Setup(case, judge, guidelines)

    def _agent(self) -> Any:
        if (self.agent is None) == (self.team is None):
            raise BadArgument("AccuracyEval needs one of `agent` and `team`, and only one, or run_with_output().")
        if type(self.num_iterations) is not int or self.num_iterations < 1:
            raise BadArgument(f"`num_iterations` should be a whole number from 1 up, not {self.num_iterations!r}.")
        argument = "team" if self.agent is None else "agent"
        require_askable(getattr(self, argument), argument)
        return getattr(self, argument)

    def _agent_ids(self, answers: Sequence[GivenAnswer]) -> dict[str, str]:
        agent = self.team if self.agent is None else self.agent
        adapter = adapter_for_agent(agent)
        ids = adapter.agent_ids(agent) if adapter else {}
        return ids or answers[0].agent_ids

    async def _grade(self, setup: _Setup, answers: Sequence[GivenAnswer], **printing: bool) -> AccuracyResult:
        case = setup.case
        with self._spinner():
            judged = await grade_with_judge(setup.judge, [(case, answer) for answer in answers], setup.guidelines)
        trials = [replace(trial, number=number) for number, trial in enumerate(judged, 1)]
        graded = GradedCase(case, trials, self._agent_ids(answers), setup.judge.model)
        check = case.check(AccuracyCheck)
        assert check and check.expected_output
        evaluations = [
            AccuracyEvaluation(expected_output=check.expected_output, **evaluation_fields(case.input[0], *each))
            for each in zip(answers, trials, strict=True)
        ]
        run_id = await asyncio.to_thread(self._store, [graded], case.name)
        result = self.result = AccuracyResult(run_id, evaluations)
        self._report(result, **printing)
        return result

    def run(self, *, print_summary: bool = True, print_results: bool = True) -> AccuracyResult:
        """Ask the agent, and have the judge score its answers."""
        agent = self._agent()
        setup = self._setup()
        self._check_destinations()
        with self._spinner():
            answers = [ask(agent, setup.case.input[0]) for _ in range(self.num_iterations)]
        return blocking(self._grade(setup, answers, print_summary=print_summary, print_results=print_results))

    async def arun(self, *, print_summary: bool = True, print_results: bool = True) -> AccuracyResult:
        """The async form of `run`."""
        agent = self._agent()
        setup = self._setup()
        await asyncio.to_thread(self._check_destinations)
        with self._spinner():
            answers = [await ask_async(agent, setup.case.input[0]) for _ in range(self.num_iterations)]
        return await self._grade(setup, answers, print_summary=print_summary, print_results=print_results)

    def run_with_output(self, *, output: Any, print_summary: bool = True, print_results: bool = True) -> AccuracyResult:
        """Scores, once, an answer that is already there: a text, a run, a task or a Transcript."""
        return blocking(self.arun_with_output(output=output, print_summary=print_summary, print_results=print_results))

    async def arun_with_output(
        self, *, output: Any, print_summary: bool = True, print_results: bool = True
    ) -> AccuracyResult:
        """The async form of `run_with_output`."""
        setup = self._setup()
        answer = read_output(output)
        await asyncio.to_thread(self._check_destinations)
        return await self._grade(setup, [answer], print_summary=print_summary, print_results=print_results)
