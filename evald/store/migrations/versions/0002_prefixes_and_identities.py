"""Prefixes evald's names so that it can share a database, and gives each case an identity.

This file imports nothing of evald: it must do the same whatever the code later becomes.
"""

import hashlib
import json
import re
from typing import Any, NamedTuple

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


class RenamedColumn(NamedTuple):
    """A column whose name changes, in a table that has its new name."""

    table: str
    old_name: str
    new_name: str


class RenamedIndex(NamedTuple):
    """An index whose name changes, with all that SQLite needs to build it again."""

    old_name: str
    new_name: str
    table: str
    columns: list[str]
    unique: bool = False
    where: str | None = None


TABLES = {
    "cases": "evald_cases",
    "diagnoses": "evald_diagnoses",
    "eval_groups": "evald_eval_groups",
    "incidents": "evald_incidents",
    "notices": "evald_daemon_state",
    "outbox": "evald_outbox",
    "pasts": "evald_case_histories",
    "plan_cases": "evald_plan_cases",
    "results": "evald_results",
    "run_totals": "evald_run_totals",
    "runs": "evald_runs",
    "schedules": "evald_schedules",
    "sightings": "evald_model_versions",
    "targets": "evald_targets",
    "trials": "evald_trials",
}
COLUMNS = [
    RenamedColumn("evald_case_histories", "case_version", "case_identity"),
    RenamedColumn("evald_results", "blame", "error_source"),
    RenamedColumn("evald_runs", "barren_starts", "crash_count"),
    RenamedColumn("evald_runs", "open_hooks", "pending_teardowns"),
    RenamedColumn("evald_trials", "blame", "error_source"),
]
INDEXES = [
    RenamedIndex("incidents_by_case", "evald_incidents_by_case", "evald_incidents", ["suite", "name", "id"]),
    RenamedIndex(
        "incidents_open",
        "evald_incidents_open",
        "evald_incidents",
        ["suite", "environment", "name"],
        unique=True,
        where="closed_at IS NULL",
    ),
    RenamedIndex("outbox_by_state", "evald_outbox_by_state", "evald_outbox", ["state", "channel", "seq"]),
    RenamedIndex("outbox_by_suite", "evald_outbox_by_suite", "evald_outbox", ["suite", "channel", "created_at"]),
    RenamedIndex("results_by_name", "evald_results_by_name", "evald_results", ["run", "name"], unique=True),
    RenamedIndex(
        "results_not_passed",
        "evald_results_not_passed",
        "evald_results",
        ["run", "status", "name"],
        where="status <> 'pass'",
    ),
    RenamedIndex("runs_by_id", "evald_runs_by_id", "evald_runs", ["id"], unique=True),
    RenamedIndex(
        "runs_by_idempotency_key", "evald_runs_by_idempotency_key", "evald_runs", ["idempotency_key"], unique=True
    ),
    RenamedIndex(
        "runs_by_slot", "evald_runs_by_slot", "evald_runs", ["suite", "schedule", "scheduled_for"], unique=True
    ),
    RenamedIndex("runs_by_state", "evald_runs_by_state", "evald_runs", ["state", "seq"]),
    RenamedIndex("runs_by_suite", "evald_runs_by_suite", "evald_runs", ["suite", "seq"]),
    RenamedIndex(
        "sightings_pending",
        "evald_model_versions_pending",
        "evald_model_versions",
        ["suite"],
        where="pending_after IS NOT NULL",
    ),
]
# The columns that PostgreSQL fills from a sequence, by table.
SERIAL_COLUMNS = {"evald_incidents": "id", "evald_outbox": "seq", "evald_runs": "seq"}
# How PostgreSQL names a primary key, a foreign key and, from version 18, a NOT NULL constraint.
CONSTRAINT_NAMES = {"p": "{table}_pkey", "f": "{table}_{column}_fkey", "n": "{table}_{column}_not_null"}
CONSTRAINTS_OF_TABLE = sa.text("""
    SELECT conname AS name, contype AS kind, attname AS first_column
    FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = conkey[1]
    WHERE conrelid = CAST(:table AS regclass)
""")

KEYS_OUTSIDE_IDENTITY = ("target", "timeout_seconds", "setup", "teardown")
AGNO_KEYS_IN_IDENTITY = ("scorer", "expected")
# As JSON spells them: a masked secret, or a NUL or lone surrogate that was spelled out along with the masking.
ALTERED_TEXT = re.compile(r"\[redacted\]|\\\\u(0000|d[89a-f])")
CASES_PER_BATCH = 5000

cases = sa.table("evald_cases", sa.column("version"), sa.column("definition"), sa.column("identity"))
case_histories = sa.table("evald_case_histories", sa.column("case_identity"))


def upgrade() -> None:
    """Run each step in turn. The caller holds one transaction around all of them."""
    _rename_tables_and_columns()
    if op.get_bind().dialect.name == "postgresql":
        _rename_postgres_indexes()
        _rename_postgres_constraints()
        _rename_postgres_sequences()
    else:
        _rebuild_sqlite_indexes()
    _add_case_identities()
    _key_histories_by_identity()
    op.add_column("evald_trials", sa.Column("today", sa.Text()))
    _add_audits()


def _rename_tables_and_columns() -> None:
    # SQLite carries a new name over to the foreign keys, and to AUTOINCREMENT's counter in sqlite_sequence.
    for old_name, new_name in TABLES.items():
        op.rename_table(old_name, new_name)
    for column in COLUMNS:
        op.alter_column(column.table, column.old_name, new_column_name=column.new_name)


def _rebuild_sqlite_indexes() -> None:
    """SQLite can't rename an index."""
    for index in INDEXES:
        where = sa.text(index.where) if index.where else None
        op.drop_index(index.old_name)
        op.create_index(index.new_name, index.table, index.columns, unique=index.unique, sqlite_where=where)


def _rename_postgres_indexes() -> None:
    for index in INDEXES:
        op.execute(f"ALTER INDEX {index.old_name} RENAME TO {index.new_name}")


def _rename_postgres_constraints() -> None:
    """The old names are looked up, because PostgreSQL chose them. A primary key's index is renamed with it."""
    for table in TABLES.values():
        for constraint in op.get_bind().execute(CONSTRAINTS_OF_TABLE, {"table": table}).all():
            if pattern := CONSTRAINT_NAMES.get(constraint.kind):
                new_name = pattern.format(table=table, column=constraint.first_column)
                op.execute(f'ALTER TABLE {table} RENAME CONSTRAINT "{constraint.name}" TO {new_name}')


def _rename_postgres_sequences() -> None:
    for table, column in SERIAL_COLUMNS.items():
        old_name = op.get_bind().scalar(sa.select(sa.func.pg_get_serial_sequence(table, column)))
        op.execute(f"ALTER SEQUENCE {old_name} RENAME TO {table}_{column}_seq")


def _fingerprint(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def _identifying_keys(definition: dict[str, Any]) -> dict[str, Any]:
    keys = {key: value for key, value in definition.items() if key not in KEYS_OUTSIDE_IDENTITY}
    if "agno" in keys:
        keys["agno"] = {key: value for key, value in keys["agno"].items() if key in AGNO_KEYS_IN_IDENTITY}
    return keys


def _identity(version: str, definition: str) -> str | None:
    """None if masking changed the case's input, context or checks. Its next run then supplies the identity."""
    identifying = json.dumps(_identifying_keys(json.loads(definition)), sort_keys=True, separators=(",", ":"))
    was_masked = _fingerprint(definition) != version
    if was_masked and ALTERED_TEXT.search(identifying):
        return None
    return _fingerprint(identifying)


def _add_case_identities() -> None:
    op.add_column("evald_cases", sa.Column("identity", sa.Text()))
    connection = op.get_bind()
    in_order = sa.select(cases.c.version, cases.c.definition).order_by(cases.c.version).limit(CASES_PER_BATCH)
    set_identity = (
        cases.update().where(cases.c.version == sa.bindparam("of_version")).values(identity=sa.bindparam("found"))
    )
    last_version = ""
    while batch := connection.execute(in_order.where(cases.c.version > last_version)).all():
        identities = [{"of_version": row.version, "found": _identity(row.version, row.definition)} for row in batch]
        connection.execute(set_identity, identities)
        last_version = batch[-1].version


def _key_histories_by_identity() -> None:
    """A history whose case has no known identity keeps the case's version in its place."""
    identity = sa.select(cases.c.identity).where(cases.c.version == case_histories.c.case_identity).scalar_subquery()
    op.execute(case_histories.update().values(case_identity=sa.func.coalesce(identity, case_histories.c.case_identity)))


def _add_audits() -> None:
    op.create_table(
        "evald_audits",
        sa.Column("environment", sa.Text(), primary_key=True),
        sa.Column("suite", sa.Text(), primary_key=True),
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("run", sa.BigInteger(), sa.ForeignKey("evald_runs.seq"), nullable=False),
        sa.Column("case_identity", sa.Text(), nullable=False),
        sa.Column("can_fail", sa.Boolean()),
        sa.Column("findings", sa.Text(), nullable=False),
    )
    op.create_index("evald_audits_by_run", "evald_audits", ["run"])
