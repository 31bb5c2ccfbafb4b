"""What an audit found out about a case."""

from collections.abc import Sequence

from pydantic import Field

from evald.records.json_model import JsonModel, Timestamp


class CheckAudit(JsonModel):
    """What one rule of a case made of the damage that was aimed at it."""

    check: str = Field(description="The rule, much as the case writes it.")
    can_fail: bool | None = Field(description="Whether it caught any damage. Null if it is not auditable.")
    caught: Sequence[str] = ()
    survived: Sequence[str] = ()
    undecided: Sequence[str] = Field(default=(), description="The damage on which it gave an `error`.")
    is_judged: bool = False
    reason: str | None = Field(default=None, description="Why it is not auditable.")
    advice: str | None = Field(default=None, description="What to do, if it can't fail.")


class NotAuditable(JsonModel):
    """A rule of which the audit can say nothing."""

    check: str
    reason: str


class JudgeCounts(JsonModel):
    """What the judge made of the damaged transcripts that it was shown."""

    caught: int = 0
    survived: int = 0
    undecided: int = 0


class CaseAudit(JsonModel):
    """Whether each of a case's checks notices damage to its last passing transcript."""

    suite: str
    name: str
    can_fail: bool | None = Field(
        description="False if a check caught none of its damage. Null if nothing could be audited."
    )
    survived: Sequence[str] = Field(default=(), description="Each damage that a check passed, after the check's name.")
    not_auditable: Sequence[NotAuditable] = ()
    judge: JudgeCounts | None = Field(default=None, description="Null if the case has no judged check.")
    checks: Sequence[CheckAudit] = ()
    reason: str | None = Field(default=None, description="Why none of its checks was tried.")
    run_id: str | None = Field(default=None, description="The run whose transcript was damaged.")
    audited_at: Timestamp
