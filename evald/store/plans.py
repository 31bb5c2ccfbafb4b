"""The cases that a run is queued with, and the stored definitions of cases and targets."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, select

from evald.config.case import CaseConfig
from evald.config.targets import TargetConfig
from evald.fingerprints import canonical_json, fingerprint
from evald.redact import sanitize, sanitize_value
from evald.store import tables
from evald.store.sql import insert_new, lock, upsert

# Well under both databases' limits on the parameters of one statement.
CHUNK = 500


@dataclass(frozen=True, slots=True)
class PlannedCase:
    position: int
    name: str
    case_version: str
    tags: list[str]
    mute: dict[str, Any] | None


class Plan:
    def __init__(self, cases: Sequence[CaseConfig]) -> None:
        self.cases = cases
        self.entries = [
            PlannedCase(
                position,
                case.name,
                case.version,
                list(case.tags),
                case.mute.model_dump(mode="json") if case.mute else None,
            )
            for position, case in enumerate(cases)
        ]
        listed = [(e.name, e.case_version, e.tags, e.mute) for e in self.entries]
        # No plan of schema 0001 has this id, so the first run after the upgrade fills in its cases' identities.
        self.id = fingerprint(json.dumps({"cases": listed}))


def _storable(definition: str) -> str:
    return definition if sanitize(definition) == definition else canonical_json(sanitize_value(json.loads(definition)))


def _case_row(case: CaseConfig) -> dict[str, str]:
    return {"version": case.version, "definition": _storable(case.definition), "identity": case.identity}


def _fill_in_identities(connection: Connection, plan: Plan) -> None:
    """Schema 0001 had no identities, and one can't be worked out from a definition in which a secret was masked."""
    unknown = set(connection.scalars(select(tables.cases.c.version).where(tables.cases.c.identity.is_(None))))
    rows = {case.version: _case_row(case) for case in plan.cases if case.version in unknown}
    upsert(connection, tables.cases, list(rows.values()))


def store_plan(connection: Connection, plan: Plan) -> None:
    # Retention takes this lock too, so that it can't delete a plan that is about to be used again.
    lock(connection, "plans")
    if connection.scalar(select(tables.plan_cases.c.plan).where(tables.plan_cases.c.plan == plan.id).limit(1)):
        return
    _fill_in_identities(connection, plan)
    for start in range(0, len(plan.cases), 10 * CHUNK):
        part = slice(start, start + 10 * CHUNK)
        definitions = [_case_row(case) for case in plan.cases[part]]
        insert_new(connection, tables.cases, definitions)
        rows = [
            {
                "plan": plan.id,
                "position": e.position,
                "name": e.name,
                "case_version": e.case_version,
                "tags": e.tags,
                "mute": e.mute,
            }
            for e in plan.entries[part]
        ]
        insert_new(connection, tables.plan_cases, rows)


def planned_cases(connection: Connection, plan: str) -> list[PlannedCase]:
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
    wanted, c = list(set(versions)), tables.cases.c
    return {
        version: json.loads(definition)
        for start in range(0, len(wanted), CHUNK)
        for version, definition in connection.execute(
            select(tables.cases).where(c.version.in_(wanted[start : start + CHUNK]))
        )
    }


def store_target(connection: Connection, config: TargetConfig) -> str:
    """Returns the target's version."""
    return store_target_definition(connection, config.redacted())


def store_target_definition(connection: Connection, definition: dict[str, Any]) -> str:
    version = fingerprint(canonical_json(definition))
    insert_new(connection, tables.targets, [{"version": version, "definition": definition}])
    return version


def target_definitions(connection: Connection, versions: Collection[str | None]) -> dict[str | None, dict[str, Any]]:
    query = select(tables.targets).where(tables.targets.c.version.in_({version for version in versions if version}))
    return {row.version: row.definition for row in connection.execute(query)}
