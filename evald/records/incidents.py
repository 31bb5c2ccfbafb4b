"""What evald remembers between runs, and what it has to say."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal

from evald.clock import iso

EventType = Literal[
    "cases.failed",
    "cases.recovered",
    "cases.errored",
    "cases.still_failing",
    "cases.removed",
    "model.changed",
    "run.errored",
    "run.recovered",
    "config.rejected",
    "notify.test",
]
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


@dataclass(frozen=True, slots=True, kw_only=True)
class Incident:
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
    id: int | None = None
    closed_at: datetime | None = None

    def to_json(self) -> dict[str, Any]:
        about = {"id": self.id, "environment": self.environment, "suite": self.suite, "name": self.name or None}
        times = {"opened_at": iso(self.opened_at), "closed_at": iso(self.closed_at)}
        return about | {"kind": self.kind, "reason": self.reason} | times


@dataclass(frozen=True, slots=True)
class Event:
    type: EventType
    timestamp: datetime
    data: dict[str, Any]

    def to_json(self) -> dict[str, Any]:
        return {"type": self.type, "timestamp": iso(self.timestamp), "data": self.data}


@dataclass(frozen=True, slots=True, kw_only=True)
class Delivery:
    """One event on its way to one channel."""

    seq: int
    id: str
    channel: str
    type: EventType
    environment: str | None
    suite: str | None
    data: dict[str, Any]
    created_at: datetime
    attempts: int
    next_attempt_at: datetime
    leased_until: datetime | None
    state: Literal["pending", "sent", "given_up"]
    ended_at: datetime | None
    last_error: str | None

    @property
    def event(self) -> Event:
        return Event(self.type, self.created_at, self.data)

    def to_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "channel": self.channel,
            "type": self.type,
            "suite": self.suite,
            "run_id": self.data.get("run_id"),
            "state": self.state,
            "attempts": self.attempts,
            "created_at": iso(self.created_at),
            "next_attempt_at": iso(self.next_attempt_at) if self.state == "pending" else None,
            "ended_at": iso(self.ended_at),
            "last_error": self.last_error,
        }
