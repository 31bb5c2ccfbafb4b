"""Decides, one trial at a time, whether a failure is real. docs/alerts.md gives the method and its figures."""

from typing import Literal

from evald.config.suite import Confirm
from evald.records.incidents import CaseHistory
from evald.stats import (
    FAIL,
    FLOOR_TRIALS,
    PASS,
    chance_of_so_few_passes,
    has_sunk,
    odds_of_rate,
    odds_of_worse,
    usual_rate,
)

# `usual` is "as it always was". `below_floor` is a failure of the long record, and not of today.
Decision = Literal["usual", "worse", "below_floor"]

ODDS_TO_ALERT = 1000
ODDS_TO_EXCUSE = 0.7
ODDS_TO_RECOVER = 500
ODDS_TO_STAY_FAILING = 0.25
MIN_FAILURES = 3

# A short past can't reach the odds, however plainly the case is broken.
STRAIGHT_FAILURES = 6
STRAIGHT_FAILURES_CHANCE = 1e-4

FLOOR_MIN_RUNS = 3
FLOOR_CHANCE = 1e-3


def _below_floor(today: str, history: CaseHistory, floor: float) -> bool:
    # Today must agree, but it is no part of the evidence: one night can't make a long record.
    if history.runs < FLOOR_MIN_RUNS or today.count(PASS) >= floor * len(today) + 1:
        return False
    return floor > 0 and chance_of_so_few_passes(history.record[-FLOOR_TRIALS:], floor) < FLOOR_CHANCE


def classify_failure(today: str, history: CaseHistory, confirm: Confirm, *, last: bool) -> Decision | None:
    """For a case with no open incident. None asks for another trial, unless this was the `last` one."""
    if FAIL not in today:
        return "usual"
    if _below_floor(today, history, confirm.floor):
        return "below_floor"
    odds = odds_of_worse(today, history.record)
    if odds >= ODDS_TO_ALERT and today.count(FAIL) >= MIN_FAILURES:
        return "worse"
    if PASS in today:
        return "usual" if odds < ODDS_TO_EXCUSE or last else None
    unlikely = (1 - usual_rate(history.record)) ** len(today) < STRAIGHT_FAILURES_CHANCE
    return "worse" if last or (len(today) >= STRAIGHT_FAILURES and unlikely) else None


def classify_recovery(today: str, history: CaseHistory, confirm: Confirm, *, last: bool) -> Decision | None:
    """For a case that is known to fail. It takes one trial if that one fails."""
    if today.startswith(FAIL):
        return "worse"
    healthy = usual_rate(history.record)
    ailing = healthy / 2
    if has_sunk(history.record, confirm.floor):
        healthy, ailing = (1 + confirm.floor) / 2, confirm.floor * 0.8
    odds = odds_of_rate(today, healthy, against=ailing)
    if odds >= ODDS_TO_RECOVER or (last and FAIL not in today):
        return "usual"
    return "worse" if odds < ODDS_TO_STAY_FAILING or last else None


def evidence(today: str, history: CaseHistory) -> str:
    before = f"{history.record.count(PASS)} of {len(history.record)} before" if history.record else "no record before"
    return f"passed {today.count(PASS)} of {len(today)} today; {before}"
