"""Builds the events that users receive. Nothing here does any input or output."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import quote

from evald.alerts.differences import SinceLastGood
from evald.alerts.incidents import Assessment
from evald.channels.base import Channel
from evald.records.changes import Change, general_first
from evald.records.events import (
    CasesErrored,
    CasesFailed,
    CasesRecovered,
    CasesRemoved,
    CasesStillFailing,
    ConfigRejected,
    Event,
    EventCase,
    LastGoodRun,
    ModelChanged,
    NotifyTest,
    ReminderCase,
    RunErrored,
    RunEventCase,
    RunEventData,
    RunRecovered,
)
from evald.records.incidents import Incident
from evald.records.results import Outcome
from evald.records.runs import Run, SuiteKey

# Receivers limit the size of a request too. `cases_omitted` and `changes_omitted` say how many more there are.
MAX_CASES = 1000
MAX_CHANGES = 100


@dataclass(frozen=True, slots=True)
class NotifyContext:
    """The channels that events go to, and the address that their links start with."""

    channels: Sequence[Channel]
    base_url: str

    @property
    def home_url(self) -> str:
        return f"{self.base_url}/"

    def run_url(self, run_id: str) -> str:
        """The address of a run's page."""
        return f"{self.base_url}/ui/runs/{run_id}"

    def suite_url(self, suite: str) -> str:
        """The address of a suite's page."""
        return f"{self.base_url}/ui/suites/{quote(suite, safe='')}"


def _omitted(items: Sequence[object], limit: int) -> int:
    return max(len(items) - limit, 0)


def _all_changes(compared: Sequence[SinceLastGood], also: Sequence[Change] = ()) -> list[Change]:
    return general_first([*also, *(change for comparison in compared for change in comparison.changes)])


def _last_good_run(compared: Sequence[SinceLastGood], notify_context: NotifyContext) -> LastGoodRun | None:
    good = max((comparison.last_good for comparison in compared), key=lambda run: run.seq, default=None)
    if good is None or good.finished_at is None:
        return None
    return LastGoodRun(id=good.id, url=notify_context.run_url(good.id), finished_at=good.finished_at)


def run_events(
    run: Run,
    outcomes: Sequence[Outcome],
    assessment: Assessment,
    comparisons: Mapping[str, SinceLastGood],
    notify_context: NotifyContext,
    now: datetime,
) -> list[Event]:
    """The events that the end of a run raises, in the order in which they are sent."""

    def event(model: type[RunEventData], cases: Sequence[Outcome], **own_fields: Any) -> Event:
        compared = [comparisons[case.name] for case in cases if case.name in comparisons]
        of_the_run = list(run.model_changes)
        if run.reason and not compared:
            of_the_run.append(Change(what="reason", before=None, after=run.reason))
        changes = _all_changes(compared, of_the_run)
        return model(
            suite=run.suite,
            environment=run.environment,
            run_id=run.id,
            trigger=run.trigger,
            url=notify_context.run_url(run.id),
            summary=run.summary,
            cases=[
                RunEventCase(name=case.name, status=case.status, reason=case.reason, evidence=case.evidence)
                for case in cases[:MAX_CASES]
            ],
            cases_omitted=_omitted(cases, MAX_CASES),
            changes=changes[:MAX_CHANGES],
            changes_omitted=_omitted(changes, MAX_CHANGES),
            last_good_run=_last_good_run(compared, notify_context),
            still_open=assessment.still_open,
            **own_fields,
        ).at(now)

    events = []
    if assessment.outage_ended:
        events.append(event(RunRecovered, []))
    if outage := assessment.new_outage:
        events.append(event(RunErrored, outage.cases, reason=outage.reason))
    if assessment.failed:
        events.append(event(CasesFailed, assessment.failed))
    if assessment.errored:
        events.append(event(CasesErrored, assessment.errored))
    if assessment.recovered:
        events.append(event(CasesRecovered, assessment.recovered))
    if assessment.removed:
        events.append(removal(run.suite_key, assessment.removed, assessment.still_open, notify_context, now))
    if run.trigger == "model_change":
        events.append(event(ModelChanged, [case for case in outcomes if not (case.passed or case.muted)]))
    return events


def removal(
    key: SuiteKey,
    names: Sequence[str],
    still_open: int,
    notify_context: NotifyContext,
    now: datetime,
    *,
    suite_removed: bool = False,
) -> Event:
    """The event for cases that left the config while they had an incident."""
    reason = "it is no longer in the config"
    return CasesRemoved(
        suite=key.suite,
        environment=key.environment,
        url=notify_context.suite_url(key.suite),
        cases=[EventCase(name=name, status="removed", reason=reason) for name in names[:MAX_CASES]],
        cases_omitted=_omitted(names, MAX_CASES),
        still_open=still_open,
        suite_removed=suite_removed,
    ).at(now)


def reminder(
    incidents: Sequence[Incident],
    latest: Run | None,
    compared: Sequence[SinceLastGood],
    notify_context: NotifyContext,
    now: datetime,
) -> Event:
    """The reminder of the open incidents of one suite in one environment."""
    first = incidents[0]
    cases = [
        ReminderCase(name=each.name, status=each.kind, reason=each.reason, since=each.opened_at)
        for each in incidents
        if each.kind != "run"
    ]
    changes = _all_changes(compared)
    return CasesStillFailing(
        suite=first.suite,
        environment=first.environment,
        run_id=latest.id if latest else None,
        url=notify_context.run_url(latest.id) if latest else notify_context.suite_url(first.suite),
        summary=latest.summary if latest else None,
        cases=cases[:MAX_CASES],
        cases_omitted=_omitted(cases, MAX_CASES),
        changes=changes[:MAX_CHANGES],
        changes_omitted=_omitted(changes, MAX_CHANGES),
        last_good_run=_last_good_run(compared, notify_context),
        reason=next((each.reason for each in incidents if each.kind == "run"), None),
        since=min(each.opened_at for each in incidents),
        still_open=len(cases),
    ).at(now)


def config_rejected(faults: Sequence[str], notify_context: NotifyContext, now: datetime) -> Event:
    """The event for a reload that the daemon refused."""
    return ConfigRejected(url=notify_context.home_url, reason=faults[0], faults=faults).at(now)


def test_event(notify_context: NotifyContext, now: datetime) -> Event:
    """The event that `evald notify-test` sends."""
    return NotifyTest(url=notify_context.home_url).at(now)
