"""The `criteria` check."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, SerializerFunctionWrapHandler, WrapSerializer

from evald.checks.base import Check, CheckContext
from evald.checks.judged import JudgedCheck
from evald.fields import Texts, lowercase
from evald.records.transcript import Transcript
from evald.records.trials import Verdict
from evald.redact import preview


def _one_as_text(criteria: tuple[str, ...], dump: SerializerFunctionWrapHandler) -> Any:
    """A single text is stored as that text, so that a list of one is the same case."""
    return criteria[0] if len(criteria) == 1 else dump(criteria)


def criteria_of(definition: dict[str, Any]) -> list[str]:
    """Every criterion of a stored case, those of its turns first."""
    found: list[str] = []
    for keys in (*definition.get("turns", ()), definition):
        criteria = keys.get("criteria") or []
        found += [criteria] if isinstance(criteria, str) else criteria
    return found


class CriteriaCheck(JudgedCheck):
    """Has the judge decide whether the answer meets criteria that are written in words."""

    name = "criteria"
    eval_type = "agent_as_judge"
    judged_key = "criteria"
    task = "Decide how well the agent meets the criteria, in the whole conversation."
    heading = "Criteria"

    criteria: Annotated[Texts, Field(min_length=1), WrapSerializer(_one_as_text)] | None = None
    """What a right answer does, in words, or a list of such texts. The judge decides each, and sees the calls too."""
    judge_mode: Annotated[Literal["binary", "numeric"], BeforeValidator(lowercase)] = "binary"
    """Whether the judge says pass or fail on `criteria`, or gives a score that must reach `judge_threshold`."""

    @property
    def standard(self) -> str:
        return "\n".join(self.criteria or ())

    def parts(self) -> Sequence[Check]:
        if not self.criteria or len(self.criteria) == 1:
            return (self,)
        keys = {"judge_mode": self.judge_mode, "judge_threshold": self.judge_threshold}
        return [_OneOfSeveral.model_validate({"criteria": text, **keys}) for text in self.criteria]

    def score_needed(self) -> float | None:
        return self.judge_threshold if self.judge_mode == "numeric" else None


class _OneOfSeveral(CriteriaCheck):
    """One entry of a list of criteria, whose verdict says which."""

    async def evaluate(self, transcript: Transcript, context: CheckContext) -> Verdict:
        verdict = await super().evaluate(transcript, context)
        detail = verdict.detail | {"criterion": self.standard}
        if verdict.passed is None:
            return replace(verdict, detail=detail)
        return replace(verdict, reason=f"on {preview(self.standard, 100)}, {verdict.reason}", detail=detail)
