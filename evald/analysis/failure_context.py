"""What the store knows of a case that failed: its answer, its past, and answers that used to pass."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection

from evald.analysis.stopping_rules import healthy_stretch
from evald.checks import CHECKS
from evald.config.case import CaseConfig
from evald.records.results import Outcome
from evald.records.runs import Run
from evald.records.trials import Trial
from evald.runner.planned import case_as_stored
from evald.store.answers import graded_before
from evald.store.incidents import compare_with_last_good
from evald.store.plans import case_definitions
from evald.store.results import trials_of
from evald.store.runs import runs_by_seq

HISTORY_RUNS = 1000
GOOD_ANSWERS = 10

# An answer to another question says nothing of this one.
QUESTION_KEYS = ("input", "context")


@dataclass(frozen=True, slots=True)
class GoodAnswer:
    run_id: str
    trial: Trial
    # The checks that have been edited since it passed.
    edited: frozenset[str]
    # As it was then. None if it can't be had back.
    case: CaseConfig | None


@dataclass(frozen=True, slots=True, kw_only=True)
class FailureContext:
    # As the run had it. None if it can't be had back.
    case: CaseConfig | None
    failure: Trial | None
    usual: str = ""
    # The record of the runs between the healthy ones and this one.
    since: str = ""
    # Newest first.
    good_answers: Sequence[GoodAnswer] = ()
    last_good_run: str | None = None
    changes: Sequence[dict[str, Any]] = ()


def case_as_run(outcome: Outcome, definition: dict[str, Any], live: CaseConfig | None) -> CaseConfig | None:
    if live and live.version == outcome.case_version:
        return live
    return case_as_stored(outcome.case_version, definition, name=outcome.name)


def _differ(a: dict[str, Any], b: dict[str, Any], keys: Iterable[str]) -> bool:
    return any(a.get(key) != b.get(key) for key in keys)


def _good_answers(
    connection: Connection, history: Sequence[tuple[int, Outcome]], today: dict[str, Any], definitions: dict[str, Any]
) -> list[GoodAnswer]:
    latest = [(seq, old) for seq, old in reversed(history) if old.trials_passed][:GOOD_ANSWERS]
    runs, answers = runs_by_seq(connection, [seq for seq, _ in latest]), []
    for seq, old in latest:
        then = definitions.get(old.case_version, {})
        edited = frozenset(name for name, check in CHECKS.items() if _differ(then, today, check.config_keys()))
        passes = [trial for trial in trials_of(connection, seq, old.position) if trial.status == "pass"]
        if passes and seq in runs:
            answers.append(GoodAnswer(runs[seq].id, passes[-1], edited, case_as_run(old, then, None)))
    return answers


def read_failure_context(connection: Connection, run: Run, outcome: Outcome, live: CaseConfig | None) -> FailureContext:
    """`live` is the case of that name in today's config."""
    trials = trials_of(connection, run.seq, outcome.position) if outcome.trials else []
    failure = next((trial for trial in trials if trial.number == outcome.shown_trial), None)
    if not outcome.graded:
        return FailureContext(case=None, failure=failure)
    history = graded_before(connection, run, outcome.name, limit=HISTORY_RUNS)
    definitions = case_definitions(connection, [outcome.case_version, *(old.case_version for _, old in history)])
    today = definitions.get(outcome.case_version, {})
    alike = [each for each in history if not _differ(definitions.get(each[1].case_version, {}), today, QUESTION_KEYS)]
    stretch = healthy_stretch([old.record for _, old in alike])
    healthy = alike[stretch.start : stretch.stop]
    good = [seq for seq, old in healthy or history if old.passed] or [seq for seq, _ in healthy]
    since = compare_with_last_good(connection, run, [outcome], {outcome.name: good[-1]} if good else {})
    comparison = since.get(outcome.name)
    return FailureContext(
        case=case_as_run(outcome, today, live),
        failure=failure,
        usual="".join(old.record for _, old in healthy),
        since="".join(old.record for _, old in alike[stretch.stop :]),
        good_answers=_good_answers(connection, healthy, today, definitions),
        last_good_run=comparison.last_good.id if comparison else None,
        changes=comparison.changes if comparison else (),
    )
