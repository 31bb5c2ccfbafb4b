"""The shapes of replies, for /openapi.json. A test checks real replies against them."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel

from evald.records.incidents import EventType, IncidentKind
from evald.records.results import CaseStatus
from evald.records.runs import RunState, Trigger
from evald.records.trials import CheckName
from evald.store.eval_groups import EvalType

T = TypeVar("T")


class Fault(BaseModel):
    type: str
    loc: list[str | int]
    msg: str


class Problem(BaseModel):
    detail: str | list[Fault]


class Health(BaseModel):
    status: Literal["ok", "unavailable"]


class Meta(BaseModel):
    page: int
    limit: int
    total_count: int
    total_pages: int


class Listing(BaseModel, Generic[T]):
    data: list[T]


class Page(Listing[T], Generic[T]):
    meta: Meta


class Summary(BaseModel):
    total: int
    passed: int
    failed: int
    errored: int
    flaky: int
    skipped: int
    muted: int
    status: Literal["PASS", "FAIL"]
    latency_median_seconds: float | None
    latency_p95_seconds: float | None
    input_tokens: int
    output_tokens: int
    pass_hat_k: dict[str, float] | None = None


class Run(BaseModel):
    id: str
    suite: str
    environment: str
    trigger: Trigger
    state: RunState
    reason: str | None
    tags: list[str]
    schedule: str | None
    scheduled_for: datetime | None
    missed_slots: int
    queued_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    total: int
    models: list[str]
    summary: Summary | None
    error: str | None


class Verdict(BaseModel):
    check: CheckName
    passed: bool | None
    reason: str
    score: float | None
    detail: dict[str, Any]


class Outcome(BaseModel):
    suite: str
    name: str
    status: CaseStatus
    muted: bool
    reason: str | None
    evidence: str | None
    trials: int
    trials_passed: int
    model: str | None
    duration_seconds: float | None
    input_tokens: int
    output_tokens: int


class PastOutcome(Outcome):
    run_id: str
    environment: str
    started_at: datetime | None
    case_version: str


class Case(Outcome):
    tags: list[str]
    passed: bool
    attempts: int
    output: str | None
    session_id: str | None
    tools_called: list[str]
    missing_tool_calls: list[str]
    unexpected_tool_calls: list[str]
    reliability_passed: bool | None
    judge_passed: bool | None
    judge_score: float | None
    judge_reason: str | None
    verdicts: list[Verdict]
    timed_out: bool
    skipped: bool
    error: str | None


class RunWithCases(Run):
    cases: list[Case]


class Schedule(BaseModel):
    suite: str
    key: str
    cron: str
    timezone: str
    description: str
    tags: list[str]
    enabled: bool
    enabled_in_file: bool
    override: bool | None
    next_run: datetime | None


class Suite(BaseModel):
    name: str
    environment: str
    cases: int
    tags: list[str]
    schedules: list[Schedule]
    next_run: datetime | None
    last_finished_at: datetime | None
    last_summary: Summary | None
    open_incidents: int


class Incident(BaseModel):
    id: int
    environment: str
    suite: str
    name: str | None
    kind: IncidentKind
    reason: str
    opened_at: datetime
    closed_at: datetime | None


class Delivery(BaseModel):
    id: str
    channel: str
    type: EventType
    suite: str | None
    run_id: str | None
    state: Literal["pending", "sent", "given_up"]
    attempts: int
    created_at: datetime
    next_attempt_at: datetime | None
    ended_at: datetime | None
    last_error: str | None


class EvalRun(BaseModel):
    id: str
    name: str
    eval_type: EvalType
    agent_id: str | None
    team_id: str | None
    workflow_id: None
    user_id: None
    model_id: str | None
    model_provider: None
    evaluated_component_name: str | None
    eval_data: dict[str, Any]
    eval_input: dict[str, Any]
    created_at: datetime
    updated_at: datetime
