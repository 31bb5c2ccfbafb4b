"""The `criteria` check."""

from typing import Annotated, Literal

from pydantic import BeforeValidator

from evald.checks.judged import JudgedCheck
from evald.fields import NonEmptyStr, lowercase


class CriteriaCheck(JudgedCheck):
    """Has the judge decide whether the answer meets criteria that are written in words."""

    name = "criteria"
    eval_type = "agent_as_judge"
    judged_key = "criteria"
    task = "Decide how well the agent's answer meets the criteria."
    heading = "Criteria"

    criteria: NonEmptyStr | None = None
    """What a right answer does, in words. The judge decides, and sees the tool calls too."""
    judge_mode: Annotated[Literal["binary", "numeric"], BeforeValidator(lowercase)] = "binary"
    """Whether the judge says pass or fail on `criteria`, or gives a score that must reach `judge_threshold`."""

    def score_needed(self) -> float | None:
        return self.judge_threshold if self.judge_mode == "numeric" else None
