"""What evald remembers between runs: each case's history, and incidents."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

from pydantic import Field

from evald.records.json_model import JsonModel, Timestamp

# `fail` and `error` belong to one case. `run` belongs to a suite whose cases can't be graded.
IncidentKind = Literal["fail", "error", "run"]


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseHistory:
    """One case's record in one environment and suite."""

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


class IncidentReport(JsonModel):
    """A case that keeps failing or getting no verdict, or a suite that has an outage."""

    id: int
    environment: str
    suite: str
    name: str | None = Field(description="The case's name. Null for the kind `run`.")
    kind: IncidentKind = Field(description="`fail` and `error` are of one case, and `run` is an outage.")
    reason: str
    opened_at: Timestamp
    closed_at: Timestamp | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Incident:
    """An incident as it is stored. It lasts from the alert to the recovery."""

    environment: str
    suite: str
    # Empty for kind `run`.
    name: str
    kind: IncidentKind
    reason: str
    opened_at: datetime
    opened_by_run: int
    last_good_run: int | None = None
    # For kind `run`: the cases that could not be graded.
    ungraded: list[str] = field(default_factory=list)
    # None until it is stored.
    id: int | None = None
    closed_at: datetime | None = None

    def report(self) -> IncidentReport:
        """The stored incident as users see it."""
        assert self.id is not None
        return IncidentReport(
            id=self.id,
            environment=self.environment,
            suite=self.suite,
            name=self.name or None,
            kind=self.kind,
            reason=self.reason,
            opened_at=self.opened_at,
            closed_at=self.closed_at,
        )
