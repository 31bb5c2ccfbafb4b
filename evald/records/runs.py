"""A run, as it is asked for and as it is stored."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from evald.clock import iso

Trigger = Literal["schedule", "manual", "api", "model_change"]
RunState = Literal["queued", "running", "finished", "cancelled"]


@dataclass(frozen=True, slots=True, kw_only=True)
class RunOptions:
    confirm: bool = True
    # Whether the run may open, close and teach incidents.
    notify: bool = True
    trials: int | None = None
    timeout_seconds: float | None = None
    tags: Sequence[str] = ()
    names: Sequence[str] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class RunRequest:
    suite: str
    environment: str
    trigger: Trigger
    options: RunOptions = RunOptions()
    reason: str | None = None
    schedule: str | None = None
    scheduled_for: datetime | None = None
    missed_slots: int = 0
    idempotency_key: str | None = None
    # For a `model_change` run: the changes that started it, as {"what", "before", "after"}.
    model_changes: Sequence[dict[str, Any]] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Run(RunRequest):
    # Rows refer to `seq`, which is small and ordered; users see `id`.
    seq: int
    id: str
    state: RunState
    plan: str
    total: int
    queued_at: datetime
    foreground: bool = False
    started_at: datetime | None = None
    finished_at: datetime | None = None
    heartbeat_at: datetime | None = None
    worker: str | None = None
    job_id: int | None = None
    # Goes up with each takeover. A write that carries an older claim is refused.
    claim: int = 0
    crash_count: int = 0
    cancel_requested: bool = False
    # The teardowns that are owed if the worker dies now.
    pending_teardowns: dict[str, Any] = field(default_factory=dict)
    summary: dict[str, Any] | None = None
    # The model ids in its replies.
    models: Sequence[str] = ()
    error: str | None = None

    @property
    def ended(self) -> bool:
        return self.state in ("finished", "cancelled")

    def to_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "suite": self.suite,
            "environment": self.environment,
            "trigger": self.trigger,
            "state": self.state,
            "reason": self.reason,
            "tags": list(self.options.tags),
            "schedule": self.schedule,
            "scheduled_for": iso(self.scheduled_for),
            "missed_slots": self.missed_slots,
            "queued_at": iso(self.queued_at),
            "started_at": iso(self.started_at),
            "finished_at": iso(self.finished_at),
            "total": self.total,
            "models": list(self.models),
            "summary": self.summary,
            "error": self.error,
        }
