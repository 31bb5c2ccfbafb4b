"""The experiments on stored answers, which need no agent."""

from collections.abc import Callable
from dataclasses import dataclass, field

from evald.analysis.causes import Rejection
from evald.analysis.failure_context import FailureContext, GoodAnswer
from evald.analysis.stopping_rules import MAX_JUDGINGS, can_pass, still_passes
from evald.analysis.triage_budget import TriageBudget
from evald.checks import check_locally
from evald.config.case import CaseConfig
from evald.errors import EvaldError, NoVerdict
from evald.records.transcript import Transcript
from evald.records.trials import CheckName, Trial, Verdict
from evald.runner.trial import TrialRunner
from evald.runner.trial_ids import case_for_trial
from evald.stats import FAIL, PASS

JUDGED = frozenset({"criteria", "accuracy"})
MAX_GOOD_ANSWERS_JUDGED = 3


def _objection(case: CaseConfig, trial: Trial, check: CheckName) -> str | None:
    """Why a check that needs no judge fails a stored answer."""
    if trial.transcript is None:
        return None
    verdicts = check_locally(case_for_trial(case, trial.trial_id), trial.transcript, trial.duration_seconds)
    return next((verdict.reason for verdict in verdicts if verdict.check == check and verdict.passed is False), None)


@dataclass(slots=True)
class Regrading:
    """For one case. What stops an experiment is left in `gaps`."""

    case: CaseConfig
    failure_context: FailureContext
    runner: TrialRunner
    triage_budget: TriageBudget
    gaps: list[str] = field(default_factory=list)

    @property
    def _failed(self) -> set[CheckName]:
        verdicts = self.failure_context.failure.verdicts if self.failure_context.failure else ()
        return {verdict.check for verdict in verdicts if verdict.passed is False}

    @property
    def _failed_by_judge_alone(self) -> bool:
        return bool(self._failed) and self._failed <= JUDGED

    async def _judge_once(self, trial: Trial, transcript: Transcript) -> list[Verdict]:
        """The judge's objections."""
        resources = self.runner.resources
        if self.case.name not in resources.suite.judges:
            resources.project.require(("judge",))
        if resources.judge_for(self.case) is None:
            raise NoVerdict("the config has no judge")
        if spent := self.runner.budget_tracker.exhausted:
            raise NoVerdict(spent)
        if not self.triage_budget.take_judging():
            raise NoVerdict(f"the budget of {self.triage_budget.judgings} judgings is spent")
        verdicts, _ = await self.runner.grade(
            case_for_trial(self.case, trial.trial_id), transcript, trial.duration_seconds
        )
        judged = [verdict for verdict in verdicts if verdict.check in JUDGED]
        if undecided := [verdict.reason for verdict in judged if verdict.passed is None]:
            raise NoVerdict(undecided[0])
        return [verdict for verdict in judged if not verdict.passed]

    async def _judge_until_clear(
        self, trial: Trial, what: str, weigh: Callable[..., bool | None]
    ) -> tuple[str, list[Verdict]]:
        """The record of the judgings, and the last objections."""
        record, objections = "", list[Verdict]()
        try:
            while trial.transcript and len(record) < MAX_JUDGINGS and weigh(record, last=False) is None:
                found = await self._judge_once(trial, trial.transcript)
                record, objections = record + (FAIL if found else PASS), found or objections
        except EvaldError as error:
            self.gaps.append(f"{what} could not be judged {'further' if record else 'again'}: {error}")
        return record, objections

    async def failure_judged_again(self) -> str:
        if not (self.failure_context.failure and self._failed_by_judge_alone):
            return ""
        return (await self._judge_until_clear(self.failure_context.failure, "The answer", can_pass))[0]

    async def _judge_rejects(self, good: GoodAnswer) -> Rejection | None:
        record, objections = await self._judge_until_clear(good.trial, "An answer that used to pass", still_passes)
        if still_passes(record, last=True) is not False:
            return None
        edited = [verdict for verdict in objections if verdict.check in good.edited]
        return Rejection(good.run_id, (edited or objections)[0].reason, by_edited_check=bool(edited))

    def _distinct(self) -> list[GoodAnswer]:
        by_content: dict[str, GoodAnswer] = {}
        for good in self.failure_context.good_answers:
            if transcript := good.trial.transcript:
                by_content.setdefault(repr((transcript.output, transcript.tool_calls)), good)
        return list(by_content.values())[:MAX_GOOD_ANSWERS_JUDGED]

    def _rejection_by_edited(self, check: CheckName) -> Rejection | None:
        """An edit is at fault if it fails any of the answers, as it may object to only some ways of putting it."""
        answers, failure = self.failure_context.good_answers, self.failure_context.failure
        older = [(good, _objection(self.case, good.trial, check)) for good in answers if check in good.edited]
        rejected = [(good, reason) for good, reason in older if reason]
        if not (rejected and failure):
            return None
        good, reason = rejected[0]
        # A case that has passed since was probably edited along with its agent. The edit is still at fault if it
        # parts the answers that used to pass, and this one would have passed without it.
        if check not in answers[0].edited and (
            len(rejected) == len(older) or not good.case or _objection(good.case, failure, check)
        ):
            return None
        return Rejection(good.run_id, reason, by_edited_check=True)

    async def rejection_by_edit(self) -> Rejection | None:
        for check in sorted(self._failed - JUDGED):
            if rejection := self._rejection_by_edited(check):
                return rejection
        distinct = self._distinct()
        for good in distinct:
            if self.gaps or not good.edited & distinct[0].edited & JUDGED & self._failed:
                continue
            if (rejection := await self._judge_rejects(good)) and rejection.by_edited_check:
                return rejection
        return None

    async def rejection_by_judge(self) -> Rejection | None:
        """The judge has changed only if it fails all of the answers, as one may have passed by a slip."""
        if self.gaps or not self._failed_by_judge_alone:
            return None
        rejections = []
        for good in self._distinct():
            if (rejection := await self._judge_rejects(good)) is None:
                return None
            rejections.append(rejection)
        return rejections[0] if rejections else None
