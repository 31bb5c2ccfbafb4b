"""Finds the cases that a run was queued with, whatever has happened to the config since."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError
from sqlalchemy import Connection

from evald.config.case import CaseConfig, restore_case
from evald.config.suite import Suite
from evald.records.results import Outcome
from evald.records.runs import Run
from evald.runner.cases import QueuedCase
from evald.store.plans import PlannedCase, case_definitions, planned_cases


@dataclass(frozen=True, slots=True)
class RunCases:
    """The cases of one run."""

    runnable: list[QueuedCase] = field(default_factory=list)
    # The outcomes of those that can't be run any more, each with its reason.
    skipped: list[Outcome] = field(default_factory=list)


def case_as_stored(version: str, definition: dict[str, Any], **labels: Any) -> CaseConfig | None:
    """The case that was stored under a version, or None if it can't be had back as it was."""
    try:
        case = restore_case(definition, **labels)
    except ValidationError:
        return None
    # It differs if a secret was masked in it, and then it is no longer the same test.
    return case if case.version == version else None


def _skipped(entry: PlannedCase) -> Outcome:
    return Outcome(
        position=entry.position,
        name=entry.name,
        case_version=entry.case_version,
        status="skipped",
        reason="its target or its text left the config after the run was queued",
    )


def cases_of_run(connection: Connection, run: Run, suite: Suite) -> RunCases:
    """The run's cases: from the suite where they are unchanged, and else from their stored definitions."""
    live = {(case.name, case.version): case for case in suite.cases}
    entries = planned_cases(connection, run.plan)
    edited = [entry.case_version for entry in entries if (entry.name, entry.case_version) not in live]
    definitions = case_definitions(connection, edited)
    cases = RunCases()
    for entry in entries:
        case = live.get((entry.name, entry.case_version))
        if case is None:
            definition = definitions.get(entry.case_version, {})
            case = case_as_stored(entry.case_version, definition, name=entry.name, tags=entry.tags, mute=entry.mute)
        if case and suite.target_name(case) in suite.targets:
            cases.runnable.append(QueuedCase(entry.position, case))
        else:
            cases.skipped.append(_skipped(entry))
    return cases
