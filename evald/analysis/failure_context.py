"""What the store knows of a case that failed: its answer, how it usually does, and answers that used to pass."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from sqlalchemy import Connection

from evald.alerts.differences import compare_with_last_good
from evald.checks import CHECKS
from evald.config.case import CaseConfig
from evald.records.changes import Change
from evald.records.results import Outcome
from evald.records.runs import Run
from evald.records.trials import Trial
from evald.runner.planned import case_as_stored
from evald.store.case_history import EarlierOutcome, results_before
from evald.store.plans import case_definitions
from evald.store.results import trials_of
from evald.store.runs import runs_by_seq

MAX_GOOD_ANSWERS = 10


@dataclass(frozen=True, slots=True)
class GoodAnswer:
    """A trial of the case that passed in an earlier run."""

    run_id: str
    trial: Trial
    # The names of the checks that have been edited since.
    edited: frozenset[str]
    # As it was then. None if it can't be restored.
    case: CaseConfig | None


@dataclass(frozen=True, slots=True, kw_only=True)
class FailureContext:
    """All that triage reads from the store about one failed case."""

    # As the run had it. None if it can't be restored.
    case: CaseConfig | None
    failure: Trial | None
    # The record of its healthy runs, and that of the runs between those and this one.
    usual: str = ""
    since: str = ""
    # Newest first.
    good_answers: Sequence[GoodAnswer] = ()
    last_good_run: str | None = None
    changes: Sequence[Change] = ()


def case_as_run(outcome: Outcome, definition: dict[str, Any], live: CaseConfig | None) -> CaseConfig | None:
    """The case that gave an outcome: today's if it is unchanged, and else one restored from its definition."""
    if live and live.version == outcome.case_version:
        return live
    return case_as_stored(outcome.case_version, definition, name=outcome.name)


def _edited_checks(before: dict[str, Any], after: dict[str, Any]) -> frozenset[str]:
    turns: Iterable[Any] = zip_longest(before.get("turns", ()), after.get("turns", ()), fillvalue={})
    edited_keys = {key for old, new in [(before, after), *turns] for key in old | new if old.get(key) != new.get(key)}
    return frozenset(name for name, check in CHECKS.items() if not edited_keys.isdisjoint(check.config_keys()))


def _good_answers(
    connection: Connection, healthy: Sequence[EarlierOutcome], current: dict[str, Any]
) -> list[GoodAnswer]:
    latest = [each for each in reversed(healthy) if each.outcome.trials_passed][:MAX_GOOD_ANSWERS]
    runs = runs_by_seq(connection, [each.run for each in latest])
    definitions = case_definitions(connection, [each.outcome.case_version for each in latest])
    answers = []
    for seq, outcome in latest:
        definition = definitions.get(outcome.case_version, {})
        passes = [trial for trial in trials_of(connection, seq, outcome.position) if trial.status == "pass"]
        if passes and seq in runs:
            edited = _edited_checks(definition, current)
            answers.append(GoodAnswer(runs[seq].id, passes[-1], edited, case_as_run(outcome, definition, None)))
    return answers


def _record_of(earlier: Sequence[EarlierOutcome]) -> str:
    return "".join(each.outcome.record for each in earlier)


def read_failure_context(connection: Connection, run: Run, outcome: Outcome, live: CaseConfig | None) -> FailureContext:
    """Read the context of one outcome of the run. `live` is the case of that name in today's config."""
    trials = trials_of(connection, run.seq, outcome.position) if outcome.trials else []
    failure = next((trial for trial in trials if trial.number == outcome.shown_trial), None)
    if not outcome.graded:
        return FailureContext(case=None, failure=failure)
    definition = case_definitions(connection, [outcome.case_version]).get(outcome.case_version, {})
    earlier = results_before(connection, run, outcome)
    last_good = {outcome.name: earlier.last_good_run} if earlier.last_good_run else {}
    comparison = compare_with_last_good(connection, run, [outcome], last_good).get(outcome.name)
    return FailureContext(
        case=case_as_run(outcome, definition, live),
        failure=failure,
        usual=_record_of(earlier.healthy),
        since=_record_of(earlier.since),
        good_answers=_good_answers(connection, earlier.healthy, definition),
        last_good_run=comparison.last_good.id if comparison else None,
        changes=comparison.changes if comparison else (),
    )
