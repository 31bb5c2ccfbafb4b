"""When an experiment has shown enough. Each function is asked after every step, with the record so far."""

from collections.abc import Sequence
from itertools import accumulate
from math import lgamma, log
from typing import Literal

from evald.stats import FAIL, PASS, chance_of_so_few_passes, odds_of_rate, odds_of_worse

# A steady judge still slips now and then, so one stray pass doesn't show that an answer can pass.
SLIP_RATE, WAVER_RATE = 0.05, 0.4
MAX_JUDGINGS = 16
# By how many verdicts one side must lead, for an answer that used to pass.
LEAD_TO_ACCEPT, LEAD_TO_REJECT = 2, 4

# Odds that end an experiment early, and the weaker ones that are accepted when it can't go on.
SURE, LIKELY = 100, 5
# History is searched for a step at every run, so a step needs more than either.
ODDS_OF_STEP = 300

# This share of fresh passes shows that the case can be met.
SHARE_THAT_CAN_PASS = 0.25
# Under this many trials, a record may well be the good luck of an agent that always wavered.
SHORT_RECORD = 8
PLAUSIBLE_LUCK = 0.15


def can_pass(record: str, *, last: bool) -> bool | None:
    """Whether the judge passes one answer more often than by a slip. None if the record doesn't say."""
    odds = odds_of_rate(record, WAVER_RATE, against=SLIP_RATE)
    if odds >= (LIKELY if last else SURE):
        return True
    return False if odds <= (1 / LIKELY if last else 3 / SURE) else None


def still_passes(record: str, *, last: bool) -> bool | None:
    """Whether the judge mostly passes an answer that it once did."""
    lead = record.count(PASS) - record.count(FAIL)
    return True if lead >= LEAD_TO_ACCEPT else False if -lead >= (LEAD_TO_ACCEPT if last else LEAD_TO_REJECT) else None


def compare_with_usual(record: str, usual: str, *, last: bool) -> Literal["worse", "usual"] | None:
    needed, odds = LIKELY if last else SURE, odds_of_worse(record, usual)
    if odds >= needed * 2 and record.count(FAIL) > 1:
        return "worse"
    return "usual" if odds <= 1 / needed and PASS in record else None


def often_passes(record: str) -> bool:
    return record.count(PASS) >= max(2, SHARE_THAT_CAN_PASS * len(record))


def may_be_luck(usual: str, since: str, fresh: str) -> bool:
    """Whether an agent that always did as in the fresh trials could well have left so good a short record."""
    if len(usual) >= SHORT_RECORD or len(fresh) < SHORT_RECORD or not often_passes(fresh):
        return False
    failures_as_passes = (usual + since).translate(str.maketrans(PASS + FAIL, FAIL + PASS))
    return chance_of_so_few_passes(failures_as_passes, fresh.count(FAIL) / len(fresh)) >= PLAUSIBLE_LUCK


def _log_evidence(passes: int, size: int) -> float:
    """For a record with one unknown rate, every rate being as likely as another."""
    return lgamma(passes + 1) + lgamma(size - passes + 1) - lgamma(size + 2)


def healthy_stretch(records: Sequence[str]) -> range:
    """Which of a case's runs, oldest first, show how it "always" did.

    The nights since it broke must not count as its habit. So the runs after its last pass are left out, and wherever
    its rate takes a clear step, so is the worse side.
    """
    start, stop = 0, len(records)
    passes = [0, *accumulate(record.count(PASS) for record in records)]
    sizes = [0, *accumulate(map(len, records))]

    def counts(low: int, high: int) -> tuple[int, int]:
        return passes[high] - passes[low], sizes[high] - sizes[low]

    while True:
        while stop > start and PASS not in records[stop - 1]:
            stop -= 1
        splits = [
            (_log_evidence(*counts(start, at)) + _log_evidence(*counts(at, stop)), at) for at in range(start + 1, stop)
        ]
        if not splits or max(splits)[0] - _log_evidence(*counts(start, stop)) < log(ODDS_OF_STEP):
            return range(start, stop)
        at = max(splits)[1]
        (early, early_size), (late, late_size) = counts(start, at), counts(at, stop)
        start, stop = (start, at) if early / early_size > late / late_size else (at, stop)
