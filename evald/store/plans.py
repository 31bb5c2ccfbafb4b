"""The cases that a run is queued with, and the stored definitions of cases and targets."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, select, update

from evald.config.case import CaseConfig
from evald.fingerprints import canonical_json, fingerprint
from evald.records.stored_targets import FILLED_IN, target_edits
from evald.redact import sanitize, sanitize_value
from evald.store import tables
from evald.store.daemon_state import salt
from evald.store.sql import insert_new, lock, upsert
from evald.targets.base import Target

# Well under both databases' limits on the parameters of one statement.
CHUNK = 500
# So that the rows of a very large plan are never all in memory.
CASES_PER_INSERT = 5000


@dataclass(frozen=True, slots=True)
class PlannedCase:
    """One case's place in a plan, with the labels that its stored definition leaves out."""

    position: int
    name: str
    case_version: str
    tags: list[str]
    mute: dict[str, Any] | None


def _planned_case(position: int, case: CaseConfig) -> PlannedCase:
    mute = case.mute.model_dump(mode="json") if case.mute else None
    return PlannedCase(position, case.name, case.version, list(case.tags), mute)


class Plan:
    """The cases that a run is queued with, in order. Runs that select the same cases share one stored plan."""

    def __init__(self, cases: Sequence[CaseConfig]) -> None:
        self.cases = cases
        self.entries = [_planned_case(position, case) for position, case in enumerate(cases)]
        listed = [[entry.name, entry.case_version, entry.tags, entry.mute] for entry in self.entries]
        # No plan of schema 0001 has this id, so the first run after the upgrade fills in its cases' identities.
        self.id = fingerprint(json.dumps({"cases": listed}))


def _storable(definition: str) -> str:
    if sanitize(definition) == definition:
        return definition
    return canonical_json(sanitize_value(json.loads(definition)))


def _case_row(case: CaseConfig) -> dict[str, str]:
    return {"version": case.version, "definition": _storable(case.definition), "identity": case.identity}


def _plan_row(plan: Plan, entry: PlannedCase) -> dict[str, Any]:
    return {
        "plan": plan.id,
        "position": entry.position,
        "name": entry.name,
        "case_version": entry.case_version,
        "tags": entry.tags,
        "mute": entry.mute,
    }


def _fill_in_identities(connection: Connection, plan: Plan) -> None:
    """Schema 0001 had no identities, and one can't be worked out from a definition in which a secret was masked."""
    unknown = set(connection.scalars(select(tables.cases.c.version).where(tables.cases.c.identity.is_(None))))
    rows = {case.version: _case_row(case) for case in plan.cases if case.version in unknown}
    upsert(connection, tables.cases, list(rows.values()))


def store_plan(connection: Connection, plan: Plan) -> None:
    """Store a plan and its cases' definitions, unless it is stored already."""
    # Retention takes this lock too, so that it can't delete a plan that is about to be used again.
    lock(connection, "plans")
    if connection.scalar(select(tables.plan_cases.c.plan).where(tables.plan_cases.c.plan == plan.id).limit(1)):
        return
    _fill_in_identities(connection, plan)
    for start in range(0, len(plan.cases), CASES_PER_INSERT):
        part = slice(start, start + CASES_PER_INSERT)
        insert_new(connection, tables.cases, [_case_row(case) for case in plan.cases[part]])
        insert_new(connection, tables.plan_cases, [_plan_row(plan, entry) for entry in plan.entries[part]])


def planned_cases(connection: Connection, plan: str) -> list[PlannedCase]:
    """The cases of a stored plan, in order."""
    c = tables.plan_cases.c
    query = select(c.position, c.name, c.case_version, c.tags, c.mute).where(c.plan == plan).order_by(c.position)
    return [PlannedCase(*row) for row in connection.execute(query)]


def plan_identities(connection: Connection, plan: str) -> dict[str, str]:
    """The identity of each of a plan's cases, by its version. Those that aren't known are left out."""
    c = tables.cases.c
    planned = select(tables.plan_cases.c.case_version).where(tables.plan_cases.c.plan == plan)
    query = select(c.version, c.identity).where(c.version.in_(planned), c.identity.is_not(None))
    return dict(connection.execute(query).all())


def case_definitions(connection: Connection, versions: Collection[str]) -> dict[str, dict[str, Any]]:
    """The stored definitions of cases, by version."""
    c = tables.cases.c
    wanted = list(set(versions))
    definitions = {}
    for start in range(0, len(wanted), CHUNK):
        query = select(c.version, c.definition).where(c.version.in_(wanted[start : start + CHUNK]))
        for row in connection.execute(query):
            definitions[row.version] = json.loads(row.definition)
    return definitions


def store_target(connection: Connection, config: Target) -> str:
    """Store a target without its secrets, and return its version."""
    return store_target_definition(connection, config.stored_form(salt(connection)))


def is_edited_since(connection: Connection, config: Target, version: str | None) -> bool:
    """Whether a target differs from the one that was stored under a version."""
    stored = target_definitions(connection, [version]).get(version)
    return stored is None or bool(target_edits(stored, config.stored_form(salt(connection))))


def store_target_definition(connection: Connection, definition: dict[str, Any]) -> str:
    """Store a target's definition, which must hold no secret, and return its version."""
    version = fingerprint(canonical_json(definition))
    insert_new(connection, tables.targets, [{"version": version, "definition": definition, "as_written": True}])
    # A row of schema 0001 that is the same had no variable in it.
    c = tables.targets.c
    connection.execute(
        update(tables.targets).where(c.version == version, c.as_written.is_(None)).values(as_written=True)
    )
    return version


def target_definitions(connection: Connection, versions: Collection[str | None]) -> dict[str | None, dict[str, Any]]:
    """The stored definitions of targets, by version."""
    query = select(tables.targets).where(tables.targets.c.version.in_({version for version in versions if version}))
    return {
        row.version: row.definition if row.as_written else row.definition | {FILLED_IN: True}
        for row in connection.execute(query)
    }
