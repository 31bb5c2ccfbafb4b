"""Turns an eval's arguments into a case, and holds the trials that the grader makes of its answers."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evald.config.case import CaseConfig
from evald.config.faults import ConfigFault
from evald.config.validation import SourceFile
from evald.config.variables import register_environment_secrets
from evald.evals.errors import BadArgument
from evald.judge.client import Judge
from evald.judge.config import JudgeConfig
from evald.records.results import CaseDetail
from evald.records.trials import Trial
from evald.redact import sanitize
from evald.runner.grading import Answer, grade
from evald.runner.outcomes import CasePlacement, summarize
from evald.runner.policy import Conclusion, FixedTrials
from evald.subprocesses.child.plain import to_plain

# What the evals call these keys. A `Case` has the keys' own names.
ARGUMENT_NAMES = {"`judge_mode`": "`scoring_strategy`", "`judge_threshold`": "`threshold`"}


def make_case(subject: str, keys: dict[str, Any], model: type[CaseConfig] = CaseConfig) -> CaseConfig:
    """A case from an eval's arguments, checked as a suite's case is. `subject` names the eval in an error."""
    # Every eval starts here, so this is where it learns what to keep secret.
    register_environment_secrets()
    faults: list[ConfigFault] = []
    case = SourceFile(Path(), faults).validate(model, to_plain(keys), subject="it", line=0)
    if case is not None:
        case.keep_unmasked()
        return case
    message = "; ".join(fault.message for fault in faults)
    if model is CaseConfig:
        for key, argument in ARGUMENT_NAMES.items():
            message = message.replace(key, argument)
    raise BadArgument(f"{subject}: {message}.")


async def grade_with_judge(
    config: JudgeConfig, work: Sequence[tuple[CaseConfig, Answer]], guidelines: str | None
) -> list[Trial]:
    """Grade each answer by its case, side by side."""
    judge = Judge(config)
    try:
        return await asyncio.gather(*(grade(case, answer, judge=judge, guidelines=guidelines) for case, answer in work))
    finally:
        await judge.close()


@dataclass(frozen=True, slots=True)
class GradedCase:
    """A case and its trials, all of which must pass. With no trials, it was skipped."""

    case: CaseConfig
    trials: Sequence[Trial]
    # {"agent": id} or {"team": id}, where that is known.
    agent_ids: dict[str, str] = field(default_factory=dict)
    judge_model: str | None = None

    def result(self, position: int = 0, *, target_version: str | None = None) -> CaseDetail:
        """Its result, as the store and the reports take it."""
        conclusion = None
        if self.trials:
            conclusion = FixedTrials(len(self.trials), min_pass_rate=1).conclude(self.trials)
        skipped = Conclusion("skipped", reason="skipped, because an earlier case's run was cancelled")
        placement = CasePlacement(
            suite="",
            position=position,
            target=sanitize(next(iter(self.agent_ids.values()), "python")),
            target_version=target_version,
            judge_model=self.judge_model and sanitize(self.judge_model),
        )
        return summarize(self.masked_case(), self.trials, conclusion or skipped, placement)

    def masked_case(self) -> CaseConfig:
        """The case with its name and tags fit to store, as code may have built them from anything."""
        labels = {"name": sanitize(self.case.name), "tags": tuple(map(sanitize, self.case.tags))}
        return self.case.model_copy(update=labels)
