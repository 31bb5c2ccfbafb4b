"""The schema. A test holds it equal to what the migrations build."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Index, Integer, MetaData, Table, Text, text

from evald.store.columns import Json, Serial, UTCDateTime

REVISION = "0002"
VERSION_TABLE = "evald_version"
# A query has to spell this out, without a parameter, to be served by the partial index.
NOT_PASSED = "status <> 'pass'"

metadata = MetaData()


def _key(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _needed(name: str, kind: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, **options)


def _of_run() -> Column[Any]:
    return Column("run", BigInteger, ForeignKey("evald_runs.seq"), primary_key=True, autoincrement=False)


def _only_where(condition: str) -> dict[str, Any]:
    return {"sqlite_where": text(condition), "postgresql_where": text(condition)}


# Each case and each redacted target is stored once, under its fingerprint.
cases = Table(
    "evald_cases",
    metadata,
    _key("version", Text),
    _needed("definition", Text),
    # A fingerprint of its input, context and checks. NULL if schema 0001 stored them with a secret masked.
    Column("identity", Text),
    sqlite_with_rowid=False,
)
targets = Table("evald_targets", metadata, _key("version", Text), _needed("definition", Json))

# The cases that a run was queued with. Runs that select the same cases share a plan.
plan_cases = Table(
    "evald_plan_cases",
    metadata,
    _key("plan", Text),
    _key("position", Integer),
    _needed("name", Text),
    _needed("case_version", Text),
    _needed("tags", Json),
    Column("mute", Json),
    sqlite_with_rowid=False,
)

runs = Table(
    "evald_runs",
    metadata,
    Column("seq", Serial, primary_key=True),
    _needed("id", Text),
    _needed("suite", Text),
    _needed("environment", Text),
    _needed("trigger", Text),
    _needed("state", Text),
    _needed("options", Json),
    Column("reason", Text),
    Column("schedule", Text),
    Column("scheduled_for", UTCDateTime),
    _needed("missed_slots", Integer),
    Column("idempotency_key", Text),
    _needed("model_changes", Json),
    _needed("plan", Text),
    _needed("total", Integer),
    _needed("foreground", Boolean),
    _needed("queued_at", UTCDateTime),
    Column("started_at", UTCDateTime),
    Column("finished_at", UTCDateTime),
    Column("heartbeat_at", UTCDateTime),
    Column("worker", Text),
    Column("job_id", BigInteger),
    _needed("claim", Integer, default=0),
    _needed("crash_count", Integer, default=0),
    _needed("cancel_requested", Boolean, default=False),
    _needed("pending_teardowns", Json, default=dict),
    Column("summary", Json),
    _needed("models", Json, default=list),
    Column("error", Text),
    Index("evald_runs_by_id", "id", unique=True),
    Index("evald_runs_by_slot", "suite", "schedule", "scheduled_for", unique=True),
    Index("evald_runs_by_idempotency_key", "idempotency_key", unique=True),
    Index("evald_runs_by_suite", "suite", "seq"),
    Index("evald_runs_by_state", "state", "seq"),
    sqlite_autoincrement=True,
)

trials = Table(
    "evald_trials",
    metadata,
    _of_run(),
    _key("position", Integer),
    _key("number", Integer),
    _needed("trial_id", Text),
    _needed("status", Text),
    Column("reason", Text),
    Column("error_source", Text),
    _needed("timed_out", Boolean),
    _needed("attempts", Integer),
    Column("session_id", Text),
    _needed("started_at", UTCDateTime),
    _needed("duration_seconds", Double),
    Column("model", Text),
    _needed("tokens", BigInteger),
    _needed("judge_tokens", BigInteger),
    _needed("case_version", Text),
    _needed("target_version", Text),
    _needed("verdicts", Json),
    Column("transcript", Json),
)

# Every index starts with the run, so a new run's rows are appended however long the history is.
results = Table(
    "evald_results",
    metadata,
    _of_run(),
    _key("position", Integer),
    _needed("name", Text),
    _needed("case_version", Text),
    _needed("status", Text),
    Column("reason", Text),
    Column("evidence", Text),
    Column("finding", Text),
    Column("error_source", Text),
    _needed("record", Text),
    _needed("muted", Boolean),
    _needed("trials", Integer),
    _needed("trials_passed", Integer),
    _needed("attempts", Integer),
    _needed("target", Text),
    Column("target_version", Text),
    Column("model", Text),
    Column("judge_model", Text),
    _needed("checks", Text),
    Column("duration_seconds", Double),
    _needed("input_tokens", BigInteger),
    _needed("output_tokens", BigInteger),
    Column("shown_trial", Integer),
    # Of the shown trial, so that comparing two runs reads no transcript. NULL if its calls weren't visible.
    Column("tools_called", Json),
    Index("evald_results_by_name", "run", "name", unique=True),
    Index("evald_results_not_passed", "run", "status", "name", **_only_where(NOT_PASSED)),
    sqlite_with_rowid=False,
)

# What the last triage of a run made of each case that didn't pass.
diagnoses = Table(
    "evald_diagnoses",
    metadata,
    _of_run(),
    _key("position", Integer),
    _needed("name", Text),
    _needed("cause", Text),
    _needed("evidence", Text),
    _needed("next_step", Text),
    _needed("made_at", UTCDateTime),
)

# An ended run's cases, grouped by all that /eval-runs filters on, so that it counts groups and not results.
eval_groups = Table(
    "evald_eval_groups",
    metadata,
    _of_run(),
    _key("number", Integer),
    _needed("eval_type", Text),
    Column("agent_id", Text),
    Column("team_id", Text),
    Column("model_id", Text),
    _needed("created_at", UTCDateTime),
    _needed("size", Integer),
    # A fingerprint of the run's plan and of `positions`. Groups that share it hold the same names.
    _needed("members", Text),
    _needed("positions", Json),
)

# Sums over every run that ever ended. Retention leaves them alone, so that no counter in /metrics goes down.
run_totals = Table(
    "evald_run_totals",
    metadata,
    _key("suite", Text),
    _key("environment", Text),
    _key("status", Text),
    _needed("runs", BigInteger),
    _needed("seconds", Double),
    _needed("input_tokens", BigInteger),
    _needed("output_tokens", BigInteger),
    _needed("last_ended_at", UTCDateTime),
    _needed("last_seconds", Double),
    _needed("last_summary", Json),
)

# All that confirmation needs, so that it never reads old trials and retention can't take it away.
case_histories = Table(
    "evald_case_histories",
    metadata,
    _key("environment", Text),
    _key("suite", Text),
    _key("name", Text),
    _needed("case_identity", Text),
    _needed("record", Text),
    _needed("runs", Integer),
    _needed("errors_in_a_row", Integer),
    Column("last_good_run", BigInteger),
    sqlite_with_rowid=False,
)

incidents = Table(
    "evald_incidents",
    metadata,
    Column("id", Serial, primary_key=True),
    _needed("environment", Text),
    _needed("suite", Text),
    _needed("name", Text),
    _needed("kind", Text),
    _needed("reason", Text),
    _needed("opened_at", UTCDateTime),
    _needed("opened_by_run", BigInteger),
    Column("last_good_run", BigInteger),
    _needed("ungraded", Json),
    Column("closed_at", UTCDateTime),
    Index("evald_incidents_open", "suite", "environment", "name", unique=True, **_only_where("closed_at IS NULL")),
    Index("evald_incidents_by_case", "suite", "name", "id"),
)

outbox = Table(
    "evald_outbox",
    metadata,
    Column("seq", Serial, primary_key=True),
    _needed("id", Text),
    _needed("channel", Text),
    _needed("type", Text),
    Column("environment", Text),
    Column("suite", Text),
    _needed("created_at", UTCDateTime),
    _needed("state", Text),
    _needed("attempts", Integer, default=0),
    _needed("next_attempt_at", UTCDateTime),
    Column("leased_until", UTCDateTime),
    Column("ended_at", UTCDateTime),
    Column("last_error", Text),
    _needed("data", Json),
    Index("evald_outbox_by_state", "state", "channel", "seq"),
    Index("evald_outbox_by_suite", "suite", "channel", "created_at"),
    sqlite_autoincrement=True,
)

schedules = Table(
    "evald_schedules",
    metadata,
    _key("suite", Text),
    _key("key", Text),
    # Every slot up to this moment has been dealt with.
    _needed("settled_until", UTCDateTime),
    # The expression and time zone that `settled_until` was counted with.
    _needed("times", Text),
    _needed("enabled_in_file", Boolean),
    # Set from the pages or the API. It overrides the file.
    Column("enabled_override", Boolean),
    # Slots passed over since the last run was queued, because an earlier one had not ended.
    _needed("skipped_slots", Integer, default=0),
)

model_versions = Table(
    "evald_model_versions",
    metadata,
    _key("environment", Text),
    _key("suite", Text),
    _key("target", Text),
    _key("source", Text),
    _key("identity", Text),
    _needed("seen_at", UTCDateTime),
    # The identity that this one follows, until a run has been queued for the change.
    Column("pending_after", Text),
    Index("evald_model_versions_pending", "suite", **_only_where("pending_after IS NOT NULL")),
)

# Facts about the daemon itself, such as a rejected config.
daemon_state = Table(
    "evald_daemon_state", metadata, _key("name", Text), _needed("noted_at", UTCDateTime), _needed("detail", Json)
)
