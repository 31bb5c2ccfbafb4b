"""Sums up a trial's verdicts in the fields that Agno's reports have."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from evald.checks import check_class
from evald.checks.tools import ToolsCheck
from evald.records.trials import Verdict, all_passed


def is_judged(verdict: Verdict) -> bool:
    """Whether the verdict is the judge's."""
    return check_class(verdict.check).judged_key is not None


@dataclass(frozen=True, slots=True, kw_only=True)
class CheckTotals:
    """What the tool check and the judge made of a trial. Each is None if there was no such check, or no verdict."""

    reliability_passed: bool | None
    judge_passed: bool | None
    # The lowest of the judge's scores.
    judge_score: float | None
    judge_reason: str | None

    @classmethod
    def of(cls, verdicts: Sequence[Verdict]) -> Self:
        """The totals of one trial's verdicts."""
        judged = [verdict for verdict in verdicts if is_judged(verdict)]
        decided = [verdict for verdict in judged if verdict.passed is not None]
        return cls(
            reliability_passed=all_passed(verdict for verdict in verdicts if verdict.check == ToolsCheck.name),
            judge_passed=all_passed(judged),
            judge_score=min((verdict.score for verdict in decided if verdict.score is not None), default=None),
            judge_reason=" ".join(verdict.detail.get("reason", verdict.reason) for verdict in decided) or None,
        )
