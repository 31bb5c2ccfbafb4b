"""The events that users receive, in the shape that a webhook carries."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import quote

from evald.alerts.incidents import Assessment
from evald.channels.base import Channel
from evald.clock import iso
from evald.records.changes import distinct
from evald.records.incidents import Event, EventType, Incident
from evald.records.results import Outcome
from evald.records.runs import Run

# Receivers limit the size of a request too. `cases_omitted` says how many more there are.
MAX_CASES = 1000
MAX_CHANGES = 100


@dataclass(frozen=True, slots=True)
class NotifyContext:
    """Who is told, and where the links lead."""

    channels: Sequence[Channel]
    base_url: str

    def run_url(self, run_id: str) -> str:
        return f"{self.base_url}/ui/runs/{run_id}"

    def suite_url(self, suite: str) -> str:
        return f"{self.base_url}/ui/suites/{quote(suite, safe='')}"


@dataclass(frozen=True, slots=True)
class SinceLastGood:
    """A case's last good run, and what has changed since."""

    last_good: Run
    changes: list[dict[str, Any]]


def _listing(cases: Sequence[dict[str, Any]]) -> dict[str, Any]:
    return {"cases": list(cases[:MAX_CASES]), "cases_omitted": max(len(cases) - MAX_CASES, 0)}


def _what_changed(
    compared: Sequence[SinceLastGood], also: Sequence[dict[str, Any]], notify_context: NotifyContext
) -> dict[str, Any]:
    changes = distinct([*also, *(change for comparison in compared for change in comparison.changes)])
    # What concerns every case comes first, so that it survives a cut.
    changes.sort(key=lambda change: change["what"] == "case")
    good = max((comparison.last_good for comparison in compared), key=lambda run: run.seq, default=None)
    return {
        "changes": changes[:MAX_CHANGES],
        "changes_omitted": max(len(changes) - MAX_CHANGES, 0),
        "last_good_run": good
        and {"id": good.id, "url": notify_context.run_url(good.id), "finished_at": iso(good.finished_at)},
    }


def run_events(
    run: Run,
    outcomes: Sequence[Outcome],
    assessment: Assessment,
    comparisons: dict[str, SinceLastGood],
    notify_context: NotifyContext,
    now: datetime,
) -> list[Event]:
    def event(kind: EventType, cases: Sequence[Outcome], **extra: Any) -> Event:
        compared = [comparisons[case.name] for case in cases if case.name in comparisons]
        changes = list(run.model_changes)
        if run.reason and not compared:
            changes.append({"what": "reason", "before": None, "after": run.reason})
        items = [{"name": c.name, "status": c.status, "reason": c.reason, "evidence": c.evidence} for c in cases]
        data = {
            "suite": run.suite,
            "environment": run.environment,
            "run_id": run.id,
            "trigger": run.trigger,
            "url": notify_context.run_url(run.id),
            "summary": run.summary,
            **_listing(items),
            **_what_changed(compared, changes, notify_context),
            "still_open": assessment.still_open,
        }
        return Event(kind, now, data | extra)

    events = []
    if assessment.outage_ended:
        events.append(event("run.recovered", []))
    if outage := assessment.new_outage:
        events.append(event("run.errored", outage.cases, reason=outage.reason))
    if assessment.failed:
        events.append(event("cases.failed", assessment.failed))
    if assessment.errored:
        events.append(event("cases.errored", assessment.errored))
    if assessment.recovered:
        events.append(event("cases.recovered", assessment.recovered))
    if assessment.removed:
        events.append(
            removal(run.environment, run.suite, assessment.removed, assessment.still_open, notify_context, now)
        )
    if run.trigger == "model_change":
        events.append(event("model.changed", [case for case in outcomes if not (case.passed or case.muted)]))
    return events


def _outside_a_run(environment: str | None, suite: str | None, url: str) -> dict[str, Any]:
    no_changes: dict[str, Any] = {"changes": [], "changes_omitted": 0, "last_good_run": None}
    about = {"suite": suite, "environment": environment, "url": url}
    return {**about, "run_id": None, "summary": {}, **_listing([]), **no_changes}


def removal(
    environment: str,
    suite: str,
    names: Sequence[str],
    still_open: int,
    notify_context: NotifyContext,
    now: datetime,
    *,
    suite_removed: bool = False,
) -> Event:
    cases = [{"name": name, "status": "removed", "reason": "it is no longer in the config"} for name in names]
    data = _outside_a_run(environment, suite, notify_context.suite_url(suite)) | _listing(cases)
    return Event("cases.removed", now, data | {"still_open": still_open, "suite_removed": suite_removed})


def reminder(
    incidents: Sequence[Incident],
    latest: Run | None,
    compared: Sequence[SinceLastGood],
    notify_context: NotifyContext,
    now: datetime,
) -> Event:
    """`incidents` are of one environment and suite."""
    first = incidents[0]
    cases = [
        {"name": each.name, "status": each.kind, "reason": each.reason, "since": iso(each.opened_at)}
        for each in incidents
        if each.kind != "run"
    ]
    data = _outside_a_run(first.environment, first.suite, notify_context.suite_url(first.suite)) | _listing(cases)
    data |= _what_changed(compared, [], notify_context)
    if latest:
        data |= {"run_id": latest.id, "url": notify_context.run_url(latest.id), "summary": latest.summary}
    outage = next((each.reason for each in incidents if each.kind == "run"), None)
    since = iso(min(each.opened_at for each in incidents))
    return Event("cases.still_failing", now, data | {"reason": outage, "since": since, "still_open": len(cases)})


def config_rejected(faults: Sequence[str], notify_context: NotifyContext, now: datetime) -> Event:
    data = _outside_a_run(None, None, f"{notify_context.base_url}/")
    return Event("config.rejected", now, data | {"reason": faults[0], "faults": list(faults[:MAX_CHANGES])})


def test_event(notify_context: NotifyContext, now: datetime) -> Event:
    data = _outside_a_run(None, None, f"{notify_context.base_url}/")
    return Event("notify.test", now, data | {"reason": "This is a test of the channel. Nothing is wrong."})
