"""Decides what a finished run does to each case's history and to the open incidents."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from evald.records.case_history import CaseHistory, history_for, with_outcome
from evald.records.incidents import Incident, IncidentKind
from evald.records.results import Outcome
from evald.records.runs import Run

# One run without a verdict may be a blip. The second in a row is reported.
RUNS_WITHOUT_VERDICT = 2
MAX_REMEMBERED_UNGRADED = 1000


@dataclass(frozen=True, slots=True)
class RunOutage:
    """Why a run's cases could not be graded, and which of them."""

    reason: str
    cases: Sequence[Outcome]


@dataclass(slots=True)
class Assessment:
    """What a run changes: the histories and incidents to store, and the cases to report."""

    case_histories: dict[str, CaseHistory] = field(default_factory=dict)
    # New incidents, and an outage that goes on.
    opened: list[Incident] = field(default_factory=list)
    closed: list[Incident] = field(default_factory=list)
    failed: list[Outcome] = field(default_factory=list)
    errored: list[Outcome] = field(default_factory=list)
    recovered: list[Outcome] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    new_outage: RunOutage | None = None
    outage_ended: bool = False
    # How many cases have an open incident after this run.
    still_open: int = 0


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


def _new_incident(
    run: Run, kind: IncidentKind, name: str, reason: str | None, last_good_run: int | None, now: datetime
) -> Incident:
    return Incident(
        environment=run.environment,
        suite=run.suite,
        name=name,
        kind=kind,
        reason=reason or "",
        opened_at=now,
        opened_by_run=run.seq,
        last_good_run=last_good_run,
    )


def assess(
    run: Run,
    outcomes: Sequence[Outcome],
    *,
    case_histories: dict[str, CaseHistory],
    identities: Mapping[str, str],
    incidents: Sequence[Incident],
    case_names: Collection[str] | None,
    floor: float,
    now: datetime,
) -> Assessment:
    """Decide what a run changes.

    `incidents` are the open ones of the run's suite. `case_names` are all of its cases today, if that is known.
    """
    result = Assessment()
    still_open = {incident.name: incident for incident in incidents if incident.kind != "run"}
    outage = outage_in(outcomes, run.error)
    in_outage = {outcome.name for outcome in outage.cases} if outage else set()

    def open_incident(kind: IncidentKind, outcome: Outcome, history: CaseHistory) -> None:
        incident = _new_incident(run, kind, outcome.name, outcome.reason, history.last_good_run, now)
        result.opened.append(incident)
        still_open[outcome.name] = incident

    for outcome in outcomes:
        name = outcome.name
        version = outcome.case_version
        if outcome.muted or name in in_outage or (case_names is not None and name not in case_names):
            continue
        history = history_for(case_histories.get(name), identity=identities.get(version, version), version=version)
        incident = still_open.get(name)
        was_failing = incident is not None and incident.kind == "fail"
        history = with_outcome(history, outcome, run, was_failing=was_failing, floor=floor)
        result.case_histories[name] = history
        if outcome.finding == "failing" and not was_failing:
            if incident:
                result.closed.append(incident)
            open_incident("fail", outcome, history)
            result.failed.append(outcome)
        elif outcome.finding == "healthy" and incident:
            result.closed.append(still_open.pop(name))
            result.recovered.append(outcome)
        elif history.errors_in_a_row >= RUNS_WITHOUT_VERDICT and not incident:
            open_incident("error", outcome, history)
            result.errored.append(outcome)

    if case_names is not None:
        result.removed = [name for name in still_open if name not in case_names]
        result.closed += [still_open.pop(name) for name in result.removed]
    result.still_open = len(still_open)

    open_outage = next((incident for incident in incidents if incident.kind == "run"), None)
    ungraded = sorted(in_outage)[:MAX_REMEMBERED_UNGRADED]
    if outage and not open_outage:
        result.opened.append(replace(_new_incident(run, "run", "", outage.reason, None, now), ungraded=ungraded))
        result.new_outage = outage
    elif outage and open_outage:
        # It has been reported, but reminders must give today's cause, and its end must wait for what is still ungraded.
        graded = {outcome.name for outcome in outcomes if outcome.graded}
        left = [name for name in open_outage.ungraded if name not in graded]
        result.opened.append(replace(open_outage, reason=outage.reason, ungraded=left or ungraded))
    elif open_outage and _is_over(open_outage, outcomes, case_names):
        result.closed.append(open_outage)
        result.outage_ended = True
    return result


def _is_over(open_outage: Incident, outcomes: Sequence[Outcome], case_names: Collection[str] | None) -> bool:
    # A smoke run that needs no judge doesn't show that the judge is back.
    awaited = {name for name in open_outage.ungraded if case_names is None or name in case_names}
    awaited -= {outcome.name for outcome in outcomes if outcome.muted}
    return any(outcome.graded and (not awaited or outcome.name in awaited) for outcome in outcomes)


def reminder_due(
    *, opened_at: datetime, last_notified_at: datetime | None, every_seconds: float, now: datetime
) -> bool:
    """Whether a channel should be reminded of an incident."""
    # Counted from the last message, so a daemon that was down for a week sends one reminder, not seven.
    return (now - max(opened_at, last_notified_at or opened_at)).total_seconds() >= every_seconds
