"""The judge's verdict on an answer by criteria, in Agno's style."""

import asyncio
import inspect
import sys
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from evald.config.case import CaseConfig
from evald.evals.answers import GivenAnswer, read_output
from evald.evals.blocking import blocking
from evald.evals.errors import BadArgument
from evald.evals.graded import GradedCase, grade_with_judge, make_case
from evald.evals.judged import Evaluation, JudgedEval, JudgedResult, evaluation_fields
from evald.evals.judges import guidelines_of, judge_config

Pairs = Sequence[Mapping[str, Any]]


@dataclass(kw_only=True)
class AgentAsJudgeEvaluation(Evaluation):
    """The judge's verdict on one answer by the criteria."""

    criteria: str

    def _standard(self) -> dict[str, object]:
        return {"Criteria": self.criteria}


class AgentAsJudgeResult(JudgedResult[AgentAsJudgeEvaluation]):
    """The evaluations of one run of an AgentAsJudgeEval."""

    eval_name = "AgentAsJudgeEval"


def _answers(input: str | None, output: Any, cases: Pairs | None) -> list[tuple[str, GivenAnswer]]:
    if (cases is None) == (input is None and output is None):
        raise BadArgument("AgentAsJudgeEval needs either `input` and `output`, or `cases`.")
    pairs: Pairs = [{"input": input, "output": output}] if cases is None else cases
    answers = []
    for pair in pairs:
        if not isinstance(pair, Mapping) or pair.get("output") is None:
            raise BadArgument("AgentAsJudgeEval needs an `input` and an `output` for each case.")
        answer = read_output(pair["output"])
        # A run or a task knows its own input.
        if pair.get("input") is None and not answer.input:
            raise BadArgument("AgentAsJudgeEval needs the `input` that this `output` answers.")
        answers.append((pair.get("input") or answer.input, answer))
    if not answers:
        raise BadArgument("`cases` is empty, so nothing would be judged.")
    return answers


@dataclass
class AgentAsJudgeEval(JudgedEval):
    """Judges answers that are already there. It also serves as one of an Agno agent's `post_hooks`."""

    criteria: str = ""
    scoring_strategy: Literal["binary", "numeric"] = "binary"
    threshold: float = 7
    # Called with each evaluation that failed, and not with one that has no verdict. It may be async.
    on_fail: Callable[[AgentAsJudgeEvaluation], object] | None = None
    _: KW_ONLY
    # Read by Agno, when this is a post-hook.
    run_in_background: bool = False

    def __post_init__(self) -> None:
        self._case("judge", "")
        # Agno picks a hook's sync or async method only for what it takes to be a BaseEval.
        if base := sys.modules.get("agno.eval.base"):
            base.BaseEval.register(AgentAsJudgeEval)

    def _case(self, name: str, input: str) -> CaseConfig:
        keys: dict[str, Any] = {"criteria": self.criteria, "judge_mode": self.scoring_strategy}
        if self.scoring_strategy != "binary":
            keys["judge_threshold"] = self.threshold
        return make_case("AgentAsJudgeEval", {"name": name, "input": [input], **keys})

    async def _judge(self, answers: Sequence[tuple[str, GivenAnswer]], **printing: bool) -> AgentAsJudgeResult:
        name = self.name or "judge"
        config = judge_config(self.model, self.evaluator_agent)
        guidelines = guidelines_of(self.evaluator_agent, additional_guidelines=self.additional_guidelines)
        work = [
            (self._case(f"{name} {number}" if len(answers) > 1 else name, text), answer)
            for number, (text, answer) in enumerate(answers, 1)
        ]
        await asyncio.to_thread(self._check_destinations)
        with self._spinner():
            trials = await grade_with_judge(config, work, guidelines)
        graded = []
        evaluations = []
        for (case, answer), trial in zip(work, trials, strict=True):
            graded.append(GradedCase(case, [trial], answer.agent_ids, config.model))
            fields = evaluation_fields(case.input[0], answer, trial)
            evaluations.append(AgentAsJudgeEvaluation(criteria=self.criteria, **fields))
        result = AgentAsJudgeResult(await asyncio.to_thread(self._store, graded, name), evaluations)
        self._report(result, **printing)
        return result

    def _call_on_fail(self, result: AgentAsJudgeResult) -> Iterator[Awaitable[object]]:
        """Yields what an async callback leaves to be awaited."""
        for evaluation in result.results:
            if self.on_fail and evaluation.passed is False:
                returned = self.on_fail(evaluation)
                if inspect.isawaitable(returned):
                    yield returned

    def run(
        self,
        *,
        input: str | None = None,
        output: Any = None,
        cases: Pairs | None = None,
        print_summary: bool = False,
        print_results: bool = False,
    ) -> AgentAsJudgeResult:
        """Judge one `output`, or a list of `cases`.

        An output is a text, or a run, a task or a Transcript, whose tool results the judge then sees too.
        """
        answers = _answers(input, output, cases)
        result = blocking(self._judge(answers, print_summary=print_summary, print_results=print_results))
        for rest in self._call_on_fail(result):
            blocking(rest)
        return result

    async def arun(
        self,
        *,
        input: str | None = None,
        output: Any = None,
        cases: Pairs | None = None,
        print_summary: bool = False,
        print_results: bool = False,
    ) -> AgentAsJudgeResult:
        """The async form of `run`."""
        answers = _answers(input, output, cases)
        result = await self._judge(answers, print_summary=print_summary, print_results=print_results)
        for rest in self._call_on_fail(result):
            await rest
        return result

    def post_check(self, run_output: Any) -> None:
        """Judge a run. Agno calls this when the eval is one of an agent's `post_hooks`."""
        self.run(input="", output=run_output)

    async def async_post_check(self, run_output: Any) -> None:
        """The async form of `post_check`."""
        await self.arun(input="", output=run_output)

    # For an eval that was made before Agno was imported, which Agno takes for a plain function.
    __call__ = post_check

    def pre_check(self, run_input: Any) -> None:
        """Refuse to serve as one of an agent's `pre_hooks`."""
        raise BadArgument("AgentAsJudgeEval judges answers, so it belongs in `post_hooks`, not in `pre_hooks`.")

    async_pre_check = pre_check
