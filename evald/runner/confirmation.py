"""Decides, one trial at a time, whether a failure is real. docs/alerts.md gives the method.

`current` is the record of a case's trials in this run, such as "FFP". `last` says that it gets no more.
"""

from enum import Enum, auto

from evald.config.suite import Confirm
from evald.records.case_history import CaseHistory
from evald.stats import (
    FAIL,
    FLOOR_TRIALS,
    PASS,
    chance_of_so_few_passes,
    is_below_floor,
    odds_of_rate,
    odds_of_worse,
    usual_rate,
)

ODDS_TO_ALERT = 1000
ODDS_TO_EXCUSE = 0.7
ODDS_TO_RECOVER = 500
ODDS_TO_STAY_FAILING = 0.25
MIN_FAILURES = 3

# A short history can't reach the odds, however plainly the case is broken.
STRAIGHT_FAILURES = 6
STRAIGHT_FAILURES_CHANCE = 1e-4

FLOOR_MIN_RUNS = 3
FLOOR_CHANCE = 1e-3


class Classification(Enum):
    """What a case's trials so far show, next to its history."""

    # It passes as often as it always did. If a trial failed, it is flaky.
    AS_USUAL = auto()
    REGRESSED = auto()
    # Its long record fails, whatever it did in this run.
    BELOW_FLOOR = auto()
    NEEDS_MORE_TRIALS = auto()


def _is_clearly_below_floor(current: str, history: CaseHistory, floor: float) -> bool:
    # Today must agree, but it is no part of the evidence: one night can't make a long record.
    if history.runs < FLOOR_MIN_RUNS or current.count(PASS) >= floor * len(current) + 1:
        return False
    return floor > 0 and chance_of_so_few_passes(history.record[-FLOOR_TRIALS:], floor) < FLOOR_CHANCE


def classify_failure(current: str, history: CaseHistory, confirm: Confirm, *, last: bool) -> Classification:
    """Classify the trials of a case that has no open incident."""
    if FAIL not in current:
        return Classification.AS_USUAL
    if _is_clearly_below_floor(current, history, confirm.floor):
        return Classification.BELOW_FLOOR
    odds = odds_of_worse(current, history.record)
    if odds >= ODDS_TO_ALERT and current.count(FAIL) >= MIN_FAILURES:
        return Classification.REGRESSED
    if PASS in current:
        return Classification.AS_USUAL if odds < ODDS_TO_EXCUSE or last else Classification.NEEDS_MORE_TRIALS
    chance_of_only_failures = (1 - usual_rate(history.record)) ** len(current)
    if last or (len(current) >= STRAIGHT_FAILURES and chance_of_only_failures < STRAIGHT_FAILURES_CHANCE):
        return Classification.REGRESSED
    return Classification.NEEDS_MORE_TRIALS


def classify_recovery(current: str, history: CaseHistory, confirm: Confirm, *, last: bool) -> Classification:
    """Classify the trials of a case that is known to fail. It takes one trial if that one fails."""
    if current.startswith(FAIL):
        return Classification.REGRESSED
    if is_below_floor(history.record, confirm.floor):
        healthy_rate = (1 + confirm.floor) / 2
        failing_rate = confirm.floor * 0.8
    else:
        healthy_rate = usual_rate(history.record)
        failing_rate = healthy_rate / 2
    odds = odds_of_rate(current, healthy_rate, against=failing_rate)
    if odds >= ODDS_TO_RECOVER or (last and FAIL not in current):
        return Classification.AS_USUAL
    if odds < ODDS_TO_STAY_FAILING or last:
        return Classification.REGRESSED
    return Classification.NEEDS_MORE_TRIALS


def evidence(current: str, history: CaseHistory) -> str:
    """The counts behind a classification, in words."""
    before = f"{history.record.count(PASS)} of {len(history.record)} before" if history.record else "no record before"
    return f"passed {current.count(PASS)} of {len(current)} today; {before}"
