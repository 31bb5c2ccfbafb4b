"""The arithmetic behind verdicts. A record of trials is a string such as "PPFP", oldest first."""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import comb, exp, lgamma, log

PASS, FAIL = "P", "F"

# What is believed of a case before its first trial: that it mostly passes, held about as firmly as two trials.
PRIOR_PASSES, PRIOR_FAILS = 2.0, 0.3
# "Worse" means, with equal weight: broken outright, a quarter as good, or half as good.
DROPS = (0.02, 0.25, 0.5)
# How many of the latest trials are held against the floor.
FLOOR_TRIALS = 100


def _log_beta(a: float, b: float) -> float:
    return lgamma(a) + lgamma(b) - lgamma(a + b)


def _log_likelihood(record: str, rate: float) -> float:
    return record.count(PASS) * log(rate) + record.count(FAIL) * log(1 - rate)


def _odds(log_odds: float) -> float:
    return exp(min(log_odds, 700))


def usual_rate(usual: str) -> float:
    return (usual.count(PASS) + PRIOR_PASSES) / (len(usual) + PRIOR_PASSES + PRIOR_FAILS)


def has_sunk(usual: str, floor: float) -> bool:
    """Such a record is no standard to recover to, even if better days further back lift its average."""
    return min(usual_rate(usual), usual_rate(usual[-FLOOR_TRIALS:])) < floor


def odds_of_worse(today: str, usual: str) -> float:
    """The Bayes factor for "worse than its record" against "as it always was"."""
    a, b = usual.count(PASS) + PRIOR_PASSES, usual.count(FAIL) + PRIOR_FAILS
    as_ever = _log_beta(a + today.count(PASS), b + today.count(FAIL)) - _log_beta(a, b)
    rate = usual_rate(usual)
    return sum(_odds(_log_likelihood(today, rate * drop) - as_ever) for drop in DROPS) / len(DROPS)


def odds_of_rate(record: str, rate: float, *, against: float) -> float:
    return _odds(_log_likelihood(record, rate) - _log_likelihood(record, against))


def chance_of_so_few_passes(record: str, rate: float) -> float:
    """The lower tail of the binomial distribution."""
    size = len(record)
    return sum(comb(size, k) * rate**k * (1 - rate) ** (size - k) for k in range(record.count(PASS) + 1))


def pass_hat_k(cases: Iterable[tuple[int, int]]) -> dict[str, float]:
    """For each k, the mean chance that k trials of a case all pass. Each case is (passes, trials)."""
    tally = Counter(cases)
    if not tally:
        return {}
    return {
        str(k): sum(count * comb(passes, k) / comb(trials, k) for (passes, trials), count in tally.items())
        / tally.total()
        for k in range(1, min(trials for _, trials in tally) + 1)
    }


def percentile(ordered: Sequence[float], share: float) -> float:
    """Linear interpolation in values that are already sorted."""
    low, weight = divmod((len(ordered) - 1) * share, 1)
    below, above = ordered[int(low)], ordered[min(int(low) + 1, len(ordered) - 1)]
    return below + (above - below) * weight
