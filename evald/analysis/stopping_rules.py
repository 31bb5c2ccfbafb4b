"""When one of triage's experiments has shown enough.

Each rule is called after every step with the record so far, and with `last` when no further step can be taken.
"""

from enum import Enum, auto

from evald.stats import FAIL, PASS, chance_of_so_few_passes, odds_of_rate, odds_of_worse

# A steady judge still slips now and then, so one stray pass doesn't show that an answer can pass.
SLIP_RATE = 0.05
# The pass rate of an answer that the judge is undecided about.
BORDERLINE_RATE = 0.4
MAX_JUDGINGS = 16
# By how many verdicts one side must lead, for an answer that once passed.
LEAD_TO_ACCEPT = 2
LEAD_TO_REJECT = 4

# Odds that end an experiment early, and the weaker ones that are accepted when it can't go on.
SURE = 100
LIKELY = 5

# This share of fresh passes shows that the case can be met.
SHARE_THAT_CAN_PASS = 0.25
# Under this many trials, a record may well be the good luck of an agent that was always flaky.
SHORT_RECORD = 8
PLAUSIBLE_LUCK = 0.15


class Comparison(Enum):
    """How a set of trials compares with a case's usual pass rate."""

    WORSE = auto()
    AS_USUAL = auto()
    UNDECIDED = auto()


def can_pass(record: str, *, last: bool) -> bool | None:
    """Whether the judge passes one answer more often than by a slip. None if the record doesn't say."""
    odds = odds_of_rate(record, BORDERLINE_RATE, against=SLIP_RATE)
    odds_to_accept = LIKELY if last else SURE
    odds_to_reject = 1 / LIKELY if last else 3 / SURE
    if odds >= odds_to_accept:
        return True
    if odds <= odds_to_reject:
        return False
    return None


def still_passes(record: str, *, last: bool) -> bool | None:
    """Whether the judge mostly passes an answer that it once passed. None if the record doesn't say."""
    lead = record.count(PASS) - record.count(FAIL)
    lead_to_reject = LEAD_TO_ACCEPT if last else LEAD_TO_REJECT
    if lead >= LEAD_TO_ACCEPT:
        return True
    if -lead >= lead_to_reject:
        return False
    return None


def compare_with_usual(record: str, usual: str, *, last: bool) -> Comparison:
    """Whether fresh trials are worse than the case's usual record, or like it."""
    needed = LIKELY if last else SURE
    odds = odds_of_worse(record, usual)
    if odds >= needed * 2 and record.count(FAIL) > 1:
        return Comparison.WORSE
    if odds <= 1 / needed and PASS in record:
        return Comparison.AS_USUAL
    return Comparison.UNDECIDED


def often_passes(record: str) -> bool:
    """Whether enough trials passed to show that the agent can meet the case."""
    return record.count(PASS) >= max(2, SHARE_THAT_CAN_PASS * len(record))


def may_be_luck(usual: str, since: str, fresh: str) -> bool:
    """Whether an agent that always did as in the fresh trials could well have left so good a short record."""
    if len(usual) >= SHORT_RECORD or len(fresh) < SHORT_RECORD or not often_passes(fresh):
        return False
    failures_as_passes = (usual + since).translate(str.maketrans(PASS + FAIL, FAIL + PASS))
    return chance_of_so_few_passes(failures_as_passes, fresh.count(FAIL) / len(fresh)) >= PLAUSIBLE_LUCK
