"""Finds the cases that a run was queued with, whatever has happened to the config since."""

from dataclasses import dataclass

from pydantic import ValidationError
from sqlalchemy import Connection

from evald.config.case import CaseConfig, restore_case
from evald.config.suite import Suite
from evald.records.results import Outcome
from evald.records.runs import Run
from evald.runner.cases import Item
from evald.store.plans import PlannedCase, case_definitions, planned_cases


@dataclass(frozen=True, slots=True)
class Planned:
    items: list[Item]
    # Cases that can no longer be run, each with its reason.
    lost: list[Outcome]


def _restored(entry: PlannedCase, definition: dict[str, object] | None) -> CaseConfig | None:
    try:
        case = restore_case(definition or {}, name=entry.name, tags=entry.tags, mute=entry.mute)
    except ValidationError:
        return None
    # It differs if a secret was taken out of it for storing, and then it is no longer the same test.
    return case if case.version == entry.case_version else None


def cases_of_run(connection: Connection, run: Run, suite: Suite) -> Planned:
    live = {case.name: case for case in suite.cases}
    entries = planned_cases(connection, run.plan)

    def is_live(entry: PlannedCase) -> bool:
        return entry.name in live and live[entry.name].version == entry.case_version

    definitions = case_definitions(connection, [entry.case_version for entry in entries if not is_live(entry)])
    planned = Planned([], [])
    for entry in entries:
        case = live[entry.name] if is_live(entry) else _restored(entry, definitions.get(entry.case_version))
        if case and suite.target_name(case) in suite.targets:
            planned.items.append((entry.position, case))
        else:
            reason = "its target or its text left the config after the run was queued"
            lost = Outcome(
                position=entry.position,
                name=entry.name,
                case_version=entry.case_version,
                status="skipped",
                reason=reason,
            )
            planned.lost.append(lost)
    return planned
