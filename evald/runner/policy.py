"""How many trials a case gets, and what they add up to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from evald.config.suite import Confirm
from evald.records.case_history import CaseHistory
from evald.records.results import CaseStatus, Finding
from evald.records.trials import ErrorSource, Trial, record_of
from evald.runner.confirmation import Classification, classify_failure, classify_recovery, evidence
from evald.stats import FAIL, PASS

MAX_ERRORS_WHILE_CONFIRMING = 3


@dataclass(frozen=True, slots=True)
class Conclusion:
    """What a case's trials add up to."""

    status: CaseStatus
    finding: Finding | None = None
    evidence: str | None = None
    # Only for a case that got no more trials. Otherwise they are those of the trial that stands for it.
    reason: str | None = None
    error_source: ErrorSource | None = None


class Policy(Protocol):
    """Decides after each trial whether a case needs another."""

    def conclude(self, trials: Sequence[Trial], *, cut_short: bool = False) -> Conclusion | None:
        """The conclusion, or None to ask for another trial. With `cut_short` there is always a conclusion."""


def _forbidden(trials: Sequence[Trial]) -> bool:
    return any(trial.status == "fail" and trial.called_forbidden_tool for trial in trials)


@dataclass(frozen=True, slots=True)
class FixedTrials:
    """Gives a case a set number of trials, of which a share must pass."""

    count: int
    min_pass_rate: float

    def conclude(self, trials: Sequence[Trial], *, cut_short: bool = False) -> Conclusion | None:
        if len(trials) < self.count and not cut_short:
            return None
        record = record_of(trials)
        count = max(self.count, len(trials))
        words = f"passed {record.count(PASS)} of {count} trials" if count > 1 else None
        if words and len(record) < count:
            words += f", and {count - len(record)} had no verdict"
        # A trial without a verdict might have gone either way, so the case is decided only if that doesn't matter.
        if _forbidden(trials) or (count - record.count(FAIL)) / count < self.min_pass_rate:
            return Conclusion("fail", "failing", words)
        if record.count(PASS) / count >= self.min_pass_rate:
            return Conclusion("pass", "healthy", words)
        return Conclusion("error", None, words)


@dataclass(frozen=True, slots=True)
class Confirming:
    """Gives a failure more trials, until it is clearly worse than the case's history or clearly not."""

    confirm: Confirm
    history: CaseHistory
    already_failing: bool

    def conclude(self, trials: Sequence[Trial], *, cut_short: bool = False) -> Conclusion | None:
        current = record_of(trials)
        if not current:
            return Conclusion("error")
        words = evidence(current, self.history)
        if _forbidden(trials):
            return Conclusion("fail", "failing", f"a forbidden call is never excused; {words}")
        classify = classify_recovery if self.already_failing else classify_failure
        found = classify(current, self.history, self.confirm, last=len(current) >= self.confirm.max_trials)
        if found is Classification.AS_USUAL:
            had_extra_trials = len(current) > 1
            return Conclusion("flaky" if FAIL in current else "pass", "healthy", words if had_extra_trials else None)
        if found is Classification.BELOW_FLOOR:
            return Conclusion("fail", "failing", f"{words}, which is below the floor of {self.confirm.floor:.0%}")
        if found is Classification.REGRESSED:
            return Conclusion("fail", "failing", words)
        errors = len(trials) - len(current)
        if cut_short or errors >= MAX_ERRORS_WHILE_CONFIRMING:
            return Conclusion("fail" if FAIL in current else "pass", None, f"{words}; no more trials could be graded")
        return None
