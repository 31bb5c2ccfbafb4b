"""Makes a case of an eval's arguments, and trials of its answers."""

import asyncio
import statistics
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from evald.checks import check_locally
from evald.checks.judge import Judge, questions_for
from evald.clock import utc_now
from evald.config.case import CaseConfig
from evald.config.faults import ConfigFault
from evald.config.targets import JudgeConfig
from evald.config.validation import SourceFile
from evald.config.variables import register_environment_secrets
from evald.evals.answers import Answer
from evald.evals.errors import BadArgument
from evald.records.results import CaseDetail, Outcome
from evald.records.transcript import Usage, total_usage
from evald.records.trials import ErrorSource, Trial, Verdict, outcome, record_of
from evald.redact import one_line, sanitize
from evald.runner.policy import FixedTrials
from evald.subprocesses.child.plain import to_plain

# What the Python API calls these keys.
ARGUMENT_NAMES = {"`judge_mode`": "`scoring_strategy`", "`judge_threshold`": "`threshold`"}


def make_case(subject: str, keys: dict[str, Any], model: type[CaseConfig] = CaseConfig) -> CaseConfig:
    """Checked as a suite's case is. Every eval starts here, so this is also where it learns what to keep secret."""
    register_environment_secrets()
    faults: list[ConfigFault] = []
    case = SourceFile(Path(), faults).validate(model, to_plain(keys), subject="it", line=0)
    if case is not None:
        return case
    message = "; ".join(fault.message for fault in faults)
    for key, argument in ARGUMENT_NAMES.items() if model is CaseConfig else ():
        message = message.replace(key, argument)
    raise BadArgument(f"{subject}: {message}.")


def trial_of(answer: Answer, verdicts: Sequence[Verdict], *, judge_tokens: int = 0) -> Trial:
    status, reason = ("error", one_line(answer.problem, 600)) if answer.problem else outcome(verdicts)
    undecided = {verdict.check for verdict in verdicts if verdict.passed is None}
    error_source: ErrorSource = "judge" if undecided & {"criteria", "accuracy"} else "reply"
    return Trial(
        number=1,
        trial_id=uuid.uuid4().hex,
        status=status,
        reason=reason,
        started_at=utc_now() - timedelta(seconds=answer.seconds),
        duration_seconds=round(answer.seconds, 4),
        attempts=1,
        session_id=answer.session_id and sanitize(answer.session_id),
        transcript=None if answer.problem else answer.transcript.sanitized(),
        verdicts=verdicts,
        error_source=error_source if status == "error" else None,
        judge_tokens=judge_tokens,
    )


def local_verdicts(case: CaseConfig, answer: Answer) -> list[Verdict]:
    return [] if answer.problem else check_locally(case, answer.transcript, answer.seconds)


async def judged_trials(
    config: JudgeConfig, work: Sequence[tuple[CaseConfig, Answer]], guidelines: str | None = None
) -> list[Trial]:
    """A trial for each answer, judged side by side."""
    judge = Judge(config)

    async def grade(case: CaseConfig, answer: Answer) -> Trial:
        questions = [] if answer.problem else questions_for(case, answer.transcript)
        judgements = [await judge.ask(replace(question, guidelines=guidelines)) for question in questions]
        verdicts = local_verdicts(case, answer) + [judgement.verdict for judgement in judgements]
        return trial_of(answer, verdicts, judge_tokens=sum(judgement.tokens for judgement in judgements))

    try:
        return await asyncio.gather(*(grade(case, answer) for case, answer in work))
    finally:
        await judge.close()


@dataclass(frozen=True, slots=True)
class Graded:
    """A case and its trials, all of which must pass. With no trials, it was skipped."""

    case: CaseConfig
    trials: Sequence[Trial]
    subject: dict[str, str] = field(default_factory=dict)
    judge_model: str | None = None

    def result(self, position: int = 0) -> CaseDetail:
        """As the store and the reports take it."""
        trials, case = self.trials, self.case
        skipped = Outcome(
            position=position,
            name=sanitize(case.name),
            case_version=case.version,
            status="skipped",
            reason="skipped, because an earlier case's run was cancelled",
            target=sanitize(next(iter(self.subject.values()), "python")),
            judge_model=self.judge_model and sanitize(self.judge_model),
            checks=" ".join(case.checks),
        )
        if not trials or not (conclusion := FixedTrials(len(trials), min_pass_rate=1).conclude(trials)):
            return CaseDetail("", skipped, case.tags)
        shown = next(trial for trial in trials if trial.status == conclusion.status)
        usage = total_usage([trial.transcript.usage for trial in trials if trial.transcript]) or Usage()
        seconds = [trial.duration_seconds for trial in trials if trial.transcript and trial.duration_seconds]
        concluded = replace(
            skipped,
            status=conclusion.status,
            reason=shown.reason,
            evidence=conclusion.evidence,
            error_source=shown.error_source,
            record=record_of(trials),
            trials=len(trials),
            trials_passed=sum(trial.status == "pass" for trial in trials),
            attempts=len(trials),
            model=shown.transcript.model if shown.transcript else None,
            duration_seconds=statistics.median(seconds) if seconds else None,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            shown_trial=shown.number,
        )
        return CaseDetail("", concluded, case.tags, shown)
