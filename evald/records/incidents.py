"""Incidents: what is known to be wrong, from the run that found it until the one that ends it."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from pydantic import Field

from evald.records.json_model import JsonModel, Timestamp

# `fail` and `error` belong to one case. `run` belongs to a suite whose cases can't be graded.
IncidentKind = Literal["fail", "error", "run"]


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
