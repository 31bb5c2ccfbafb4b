"""Decides what a finished run does to each case's past and to the open incidents."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from evald.records.incidents import CaseHistory, Incident, IncidentKind, history_for
from evald.records.results import Outcome
from evald.records.runs import Run
from evald.stats import has_sunk

RECORD_LENGTH = 200
# One run without a verdict may be a blip. The second in a row is told.
RUNS_WITHOUT_VERDICT = 2
MAX_REMEMBERED_UNGRADED = 1000


@dataclass(frozen=True, slots=True)
class RunOutage:
    """Why a run's cases could not be graded, and which of them."""

    reason: str
    cases: Sequence[Outcome]


@dataclass(slots=True)
class Assessment:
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
    """An outage is one fact about the run, and not one for each case."""
    heard = [outcome for outcome in outcomes if not outcome.muted]
    ungraded = [outcome for outcome in heard if not outcome.graded]
    if run_error:
        return RunOutage(run_error, ungraded)
    if not ungraded:
        return None
    if len(ungraded) == len(heard):
        return RunOutage(ungraded[0].reason or "no case could be graded", ungraded)
    users: dict[tuple[str, str], list[Outcome]] = defaultdict(list)
    for outcome in heard:
        users["target", outcome.target].append(outcome)
        if outcome.judge_model:
            users["judge", outcome.judge_model].append(outcome)
    down = [outcome for outcome in ungraded if outcome.trials == 0 or outcome.status == "skipped"]
    for (role, _), group in users.items():
        hit = [outcome for outcome in group if outcome.error_source == role and not outcome.graded]
        # If it went down in mid-run, the cases that found that out belong with those that were given up.
        if len(hit) == len(group) or any(outcome.trials == 0 for outcome in hit):
            down += [outcome for outcome in hit if outcome.trials and outcome.status != "skipped"]
    return RunOutage(down[0].reason or "some cases could not be graded", down) if down else None


def _learn(history: CaseHistory, outcome: Outcome, run: Run, *, was_failing: bool, floor: float) -> CaseHistory:
    if outcome.finding != "healthy":
        return history  # A failing case must not teach that failing is normal.
    # A record below the floor is what the incident was about. Kept, it would open the next one at once.
    record, runs = ("", 0) if was_failing and has_sunk(history.record, floor) else (history.record, history.runs)
    last_good = run.seq if outcome.status == "pass" else history.last_good_run
    return replace(history, record=(record + outcome.record)[-RECORD_LENGTH:], runs=runs + 1, last_good_run=last_good)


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
    """`incidents` are the open ones of the run's suite. `case_names` are all of its cases today, if that is known."""
    result = Assessment()
    still_open = {incident.name: incident for incident in incidents if incident.kind != "run"}
    outage = outage_in(outcomes, run.error)
    explained = {outcome.name for outcome in outage.cases} if outage else set()

    def open_incident(kind: IncidentKind, name: str, reason: str | None, history: CaseHistory | None) -> Incident:
        incident = Incident(
            environment=run.environment,
            suite=run.suite,
            name=name,
            kind=kind,
            reason=reason or "",
            opened_at=now,
            opened_by_run=run.seq,
            last_good_run=history.last_good_run if history else None,
            ungraded=sorted(explained)[:MAX_REMEMBERED_UNGRADED] if kind == "run" else [],
        )
        result.opened.append(incident)
        return incident

    for outcome in outcomes:
        name = outcome.name
        version = outcome.case_version
        if outcome.muted or name in explained or (case_names is not None and name not in case_names):
            continue
        history = history_for(case_histories.get(name), identity=identities.get(version, version), version=version)
        incident = still_open.get(name)
        was_failing = incident is not None and incident.kind == "fail"
        # A failure that errors kept from being confirmed is no verdict either, and mustn't go unnoticed for ever.
        undecided = outcome.finding is None and not outcome.passed
        errors = history.errors_in_a_row + 1 if undecided else 0
        history = _learn(history, outcome, run, was_failing=was_failing, floor=floor)
        result.case_histories[name] = (
            history if errors == history.errors_in_a_row else replace(history, errors_in_a_row=errors)
        )
        if outcome.finding == "failing" and not was_failing:
            result.closed += [incident] if incident else []
            still_open[name] = open_incident("fail", name, outcome.reason, history)
            result.failed.append(outcome)
        elif outcome.finding == "healthy" and incident:
            result.closed.append(still_open.pop(name))
            result.recovered.append(outcome)
        elif errors >= RUNS_WITHOUT_VERDICT and not incident:
            still_open[name] = open_incident("error", name, outcome.reason, history)
            result.errored.append(outcome)

    if case_names is not None:
        result.removed = [name for name in still_open if name not in case_names]
        result.closed += [still_open.pop(name) for name in result.removed]
    result.still_open = len(still_open)

    open_outage = next((incident for incident in incidents if incident.kind == "run"), None)
    if outage and not open_outage:
        open_incident("run", "", outage.reason, None)
        result.new_outage = outage
    elif outage and open_outage:
        # It has been told, but reminders must give today's cause, and its end must wait for what is still ungraded.
        graded = {outcome.name for outcome in outcomes if outcome.graded}
        left = [name for name in open_outage.ungraded if name not in graded] or sorted(explained)[
            :MAX_REMEMBERED_UNGRADED
        ]
        result.opened.append(replace(open_outage, reason=outage.reason, ungraded=left))
    elif open_outage and _is_over(open_outage, outcomes, case_names):
        result.closed.append(open_outage)
        result.outage_ended = True
    return result


def _is_over(open_outage: Incident, outcomes: Sequence[Outcome], case_names: Collection[str] | None) -> bool:
    """A smoke run that needs no judge doesn't show that the judge is back."""
    awaited = {name for name in open_outage.ungraded if case_names is None or name in case_names}
    awaited -= {outcome.name for outcome in outcomes if outcome.muted}
    return any(outcome.graded and (not awaited or outcome.name in awaited) for outcome in outcomes)


def reminder_due(
    *, opened_at: datetime, last_notified_at: datetime | None, every_seconds: float, now: datetime
) -> bool:
    # Counted from the last message, so a daemon that was down for a week sends one reminder, not seven.
    return (now - max(opened_at, last_notified_at or opened_at)).total_seconds() >= every_seconds
