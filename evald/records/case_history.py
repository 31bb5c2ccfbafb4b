"""A case's history: what it holds, how a run adds to it, and which part of it is normal."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from math import lgamma, log

from evald.records.results import Outcome
from evald.records.runs import Run
from evald.stats import PASS, is_below_floor

RECORD_LENGTH = 200
# A step in the pass rate is looked for at every run, so it takes high odds to believe in one.
ODDS_OF_STEP = 300


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseHistory:
    """What alerts hold a case to: its last healthy trials, such as "PPFP", in one environment and suite."""

    case_identity: str
    record: str = ""
    # How many runs the record comes from.
    runs: int = 0
    errors_in_a_row: int = 0
    last_good_run: int | None = None


def history_for(stored: CaseHistory | None, *, identity: str, version: str) -> CaseHistory:
    """The history that applies to a case. An edited case starts anew, but keeps its last good run to compare with."""
    if stored is None:
        return CaseHistory(case_identity=identity)
    if stored.case_identity == identity:
        return stored
    # Where the upgrade from schema 0001 couldn't work out an identity, the version stands in for it.
    if stored.case_identity == version:
        return replace(stored, case_identity=identity)
    return CaseHistory(case_identity=identity, last_good_run=stored.last_good_run)


def with_outcome(history: CaseHistory, outcome: Outcome, run: Run, *, was_failing: bool, floor: float) -> CaseHistory:
    """The history once a run that notifies has given the case this outcome."""
    # A failure that errors kept from being confirmed is no verdict either, and mustn't go unnoticed for ever.
    undecided = outcome.finding is None and not outcome.passed
    errors = history.errors_in_a_row + 1 if undecided else 0
    # Only healthy trials join the record, or failing would come to look normal.
    if outcome.finding != "healthy":
        return replace(history, errors_in_a_row=errors)
    # A record below the floor is what the incident was about. Kept, it would open the next one at once.
    if was_failing and is_below_floor(history.record, floor):
        history = replace(history, record="", runs=0)
    return replace(
        history,
        record=(history.record + outcome.record)[-RECORD_LENGTH:],
        runs=history.runs + 1,
        errors_in_a_row=errors,
        last_good_run=run.seq if outcome.status == "pass" else history.last_good_run,
    )


@dataclass(frozen=True, slots=True)
class _TrialCounts:
    passes: int
    trials: int

    @property
    def rate(self) -> float:
        return self.passes / self.trials

    @property
    def log_evidence(self) -> float:
        """The marginal likelihood of one unknown pass rate, under a uniform prior."""
        return lgamma(self.passes + 1) + lgamma(self.trials - self.passes + 1) - lgamma(self.trials + 2)


def healthy_stretch(records: Sequence[str]) -> range:
    """Which of a case's runs, oldest first, show its normal pass rate.

    The runs since it broke must not count. So those after its last pass are left out, and wherever its rate takes a
    clear step, so is the worse side.
    """
    passes_before = [0, *accumulate(record.count(PASS) for record in records)]
    trials_before = [0, *accumulate(map(len, records))]

    def counts(low: int, high: int) -> _TrialCounts:
        return _TrialCounts(passes_before[high] - passes_before[low], trials_before[high] - trials_before[low])

    def clearest_step(start: int, stop: int) -> int | None:
        def evidence(at: int) -> float:
            return counts(start, at).log_evidence + counts(at, stop).log_evidence

        # Backwards, so that the latest of equally clear steps wins.
        step = max(reversed(range(start + 1, stop)), key=evidence, default=None)
        if step is None or evidence(step) - counts(start, stop).log_evidence < log(ODDS_OF_STEP):
            return None
        return step

    start = 0
    stop = len(records)
    while True:
        while stop > start and PASS not in records[stop - 1]:
            stop -= 1
        step = clearest_step(start, stop)
        if step is None:
            return range(start, stop)
        if counts(start, step).rate > counts(step, stop).rate:
            stop = step
        else:
            start = step
