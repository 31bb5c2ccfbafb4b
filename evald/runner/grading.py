"""Grades an answer, and sums up a case's trials. The daemon, the commands and the Python API all do so here."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TYPE_CHECKING

from evald.checks.base import Check, CheckContext, Scorer
from evald.checks.totals import is_judged
from evald.clock import utc_now
from evald.concurrency import deadline
from evald.config.case import CaseConfig
from evald.errors import NoVerdict, TimedOut
from evald.formats.shapes import is_number
from evald.records.results import CaseDetail, CaseStatus, Outcome
from evald.records.transcript import Transcript, Usage, total_usage
from evald.records.trials import ErrorSource, Trial, TrialStatus, Verdict, record_of
from evald.redact import one_line, preview, sanitize, sanitize_value
from evald.runner.policy import Conclusion
from evald.runner.trial_ids import new_trial_id
from evald.stats import PASS
from evald.subprocesses.child.exceptions import describe_exception

if TYPE_CHECKING:
    from evald.judge.client import Judge

# How long a check may wait for something, unless its case has a longer timeout. The judge has limits of its own.
CHECK_SECONDS = 120
MAX_REASON_LENGTH = 1000


@dataclass(slots=True, kw_only=True)
class Answer:
    """What came of asking for one trial: a transcript, or the problem that keeps it from being graded."""

    # With a problem, it may still hold what happened up to then.
    transcript: Transcript | None = None
    problem: str | None = None
    error_source: ErrorSource = "reply"
    timed_out: bool = False
    # Of the last attempt.
    seconds: float = 0.0
    session_id: str | None = None
    attempts: int = 1
    trial_id: str = field(default_factory=new_trial_id)
    started_at: datetime = field(default_factory=utc_now)


def _storable(check: Check, verdict: object) -> Verdict:
    """A plugin may return anything, and only a plain True is a pass."""
    if not isinstance(verdict, Verdict):
        raise NoVerdict(f"the check `{check.name}` returned {preview(verdict)}, not a verdict")
    if not isinstance(verdict.passed, bool | None):
        raise NoVerdict(f"the check `{check.name}` gave {preview(verdict.passed)}, not True, False or None")
    score = verdict.score
    if score is not None and not (is_number(score) and math.isfinite(score)):
        raise NoVerdict(f"the check `{check.name}` gave the score {preview(score)}, which isn't a number")
    reason = one_line(str(verdict.reason), MAX_REASON_LENGTH) or f"the check `{check.name}` gave no reason"
    return Verdict(check.name, verdict.passed, reason, score, sanitize_value(verdict.detail))


async def _evaluate(check: Check, transcript: Transcript, context: CheckContext, seconds: float) -> Verdict:
    try:
        if check.judged_key:
            verdict = await check.evaluate(transcript, context)
        else:
            async with deadline(seconds):
                verdict = await check.evaluate(transcript, context)
        return _storable(check, verdict)
    except TimedOut as error:
        reason = f"the check `{check.name}` {error}"
    except NoVerdict as error:
        reason = str(error)
    except (Exception, SystemExit) as error:
        reason = f"the check `{check.name}` failed: {describe_exception(error)['error']}"
    return check.verdict(None, one_line(reason, MAX_REASON_LENGTH))


def _status_and_reason(verdicts: Sequence[Verdict]) -> tuple[TrialStatus, str | None]:
    """One failed check makes the answer wrong, whatever the others could not tell."""
    if failed := [verdict.reason for verdict in verdicts if verdict.passed is False]:
        return "fail", "; ".join(failed)
    if undecided := [verdict.reason for verdict in verdicts if verdict.passed is None]:
        return "error", "; ".join(dict.fromkeys(undecided))
    if not verdicts:
        return "error", "the case has no check"
    return "pass", None


def ungraded_trial(answer: Answer, *, number: int = 1) -> Trial:
    """The trial of an answer that can't be graded."""
    return Trial(
        number=number,
        trial_id=answer.trial_id,
        status="error",
        reason=one_line(answer.problem or "there is no answer", 600),
        started_at=answer.started_at,
        duration_seconds=round(answer.seconds, 4),
        attempts=answer.attempts,
        session_id=answer.session_id and sanitize(answer.session_id),
        error_source=answer.error_source,
        timed_out=answer.timed_out,
    )


async def grade(
    case: CaseConfig,
    answer: Answer,
    *,
    number: int = 1,
    judge: "Judge | None" = None,
    guidelines: str | None = None,
    scorer: Scorer | None = None,
    only: Iterable[Check] | None = None,
) -> Trial:
    """Apply the case's checks, or `only` some of them, to an answer. A check that breaks gives an `error`."""
    transcript = answer.transcript
    if answer.problem or transcript is None:
        return ungraded_trial(answer, number=number)
    context = CheckContext(
        case=case.name,
        inputs=case.input,
        context=case.context or {},
        trial_id=answer.trial_id,
        seconds=answer.seconds,
        judge=judge,
        guidelines=guidelines,
        scorer=scorer,
    )
    seconds = max(CHECK_SECONDS, case.timeout_seconds or 0)
    checks = case.checks if only is None else only
    verdicts = [await _evaluate(check, transcript, context, seconds) for check in checks]
    status, reason = _status_and_reason(verdicts)
    error_source: ErrorSource | None = None
    if status == "error":
        judge_failed = any(verdict.passed is None and is_judged(verdict) for verdict in verdicts)
        error_source = "judge" if judge_failed else "reply"
    return Trial(
        number=number,
        trial_id=answer.trial_id,
        status=status,
        reason=reason,
        started_at=answer.started_at,
        duration_seconds=round(answer.seconds, 4),
        attempts=answer.attempts,
        session_id=answer.session_id and sanitize(answer.session_id),
        transcript=transcript.sanitized(),
        verdicts=verdicts,
        error_source=error_source,
        judge_tokens=context.judge_tokens,
    )


def after_failed_hook(trial: Trial, failure: str) -> Trial:
    """The trial once a hook around it has failed. It can't count as a pass, and a wrong answer is still wrong."""
    reason = f"{trial.reason}; {failure}" if trial.reason else failure
    if trial.status == "fail":
        return replace(trial, reason=reason)
    return replace(trial, status="error", reason=reason, error_source=trial.error_source or "hook")


@dataclass(frozen=True, slots=True, kw_only=True)
class CasePlacement:
    """Where a case stands in its run, and who answered and judged it."""

    suite: str
    position: int
    target: str
    target_version: str | None = None
    judge_model: str | None = None


def _shown_trial(trials: Sequence[Trial], status: CaseStatus) -> Trial | None:
    """The first trial that ended as the case did. One that called a forbidden tool comes before the others."""
    wanted = {"pass": "pass", "fail": "fail", "flaky": "fail"}.get(status, "error")
    candidates = [trial for trial in trials if trial.status == wanted] or list(trials)
    forbidden = [trial for trial in candidates if trial.called_forbidden_tool]
    return next(iter(forbidden or candidates), None)


def summarize(
    case: CaseConfig, trials: Sequence[Trial], conclusion: Conclusion, placement: CasePlacement
) -> CaseDetail:
    """A case's result in a run, from its trials and what its policy concluded from them."""
    shown = _shown_trial(trials, conclusion.status)
    record = record_of(trials)
    # An answer that was handed in may not say how long it took.
    seconds = [trial.duration_seconds for trial in trials if trial.transcript and trial.duration_seconds]
    usage = total_usage([trial.transcript.usage for trial in trials if trial.transcript]) or Usage()
    outcome = Outcome(
        position=placement.position,
        name=case.name,
        case_version=case.version,
        status=conclusion.status,
        reason=conclusion.reason or (shown.reason if shown else None),
        evidence=conclusion.evidence,
        finding=conclusion.finding,
        error_source=conclusion.error_source or (shown.error_source if shown else None),
        record=record,
        muted=case.mute is not None and case.is_muted(utc_now()),
        trials=len(trials),
        trials_passed=record.count(PASS),
        attempts=sum(trial.attempts for trial in trials),
        target=placement.target,
        target_version=placement.target_version,
        model=shown.transcript.model if shown and shown.transcript else None,
        judge_model=placement.judge_model,
        checks=" ".join(check.name for check in case.checks),
        duration_seconds=round(statistics.median(seconds), 4) if seconds else None,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        shown_trial=shown.number if shown else None,
    )
    return CaseDetail(placement.suite, outcome, case.tags, shown)
