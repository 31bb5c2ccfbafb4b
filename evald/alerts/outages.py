"""Decides whether a run had an outage, and whether one is over."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from evald.records.incidents import Incident
from evald.records.results import Outcome


@dataclass(frozen=True, slots=True)
class RunOutage:
    """Why a run's cases could not be graded, and which of them."""

    reason: str
    cases: Sequence[Outcome]


def outage_in(outcomes: Sequence[Outcome], run_error: str | None) -> RunOutage | None:
    """The run's outage, if it had one. An outage is one fact about the run, and not one for each case."""
    unmuted = [outcome for outcome in outcomes if not outcome.muted]
    ungraded = [outcome for outcome in unmuted if not outcome.graded]
    if run_error:
        return RunOutage(run_error, ungraded)
    if not ungraded:
        return None
    if len(ungraded) == len(unmuted):
        return RunOutage(ungraded[0].reason or "no case could be graded", ungraded)
    cases_by_service: dict[tuple[str, str], list[Outcome]] = defaultdict(list)
    for outcome in unmuted:
        cases_by_service["target", outcome.target].append(outcome)
        if outcome.judge_model:
            cases_by_service["judge", outcome.judge_model].append(outcome)
    down = [outcome for outcome in ungraded if outcome.trials == 0 or outcome.status == "skipped"]
    for (role, _), group in cases_by_service.items():
        hit = [outcome for outcome in group if outcome.error_source == role and not outcome.graded]
        # If it went down in mid-run, the cases that found that out belong with those that were given up.
        if len(hit) == len(group) or any(outcome.trials == 0 for outcome in hit):
            down += [outcome for outcome in hit if outcome.trials and outcome.status != "skipped"]
    if not down:
        return None
    return RunOutage(down[0].reason or "some cases could not be graded", down)


def is_over(open_outage: Incident, outcomes: Sequence[Outcome], case_names: Collection[str] | None) -> bool:
    """Whether a run that had no outage of its own shows that the open one has ended."""
    # A smoke run that needs no judge doesn't show that the judge is back.
    awaited = {name for name in open_outage.ungraded if case_names is None or name in case_names}
    awaited -= {outcome.name for outcome in outcomes if outcome.muted}
    return any(outcome.graded and (not awaited or outcome.name in awaited) for outcome in outcomes)
