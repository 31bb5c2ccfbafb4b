"""Suites, their schedules, and a case's history."""

from collections.abc import Collection

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field, StrictBool

from evald.clock import utc_now
from evald.config.suite import Suite
from evald.records.history_entries import HistoryEntry
from evald.records.runs import SuiteKey
from evald.records.suites import ScheduleReport, SuiteReport
from evald.store import totals
from evald.store.case_history import count_results, timeline
from evald.store.runs import SuiteScope
from evald.store.schedules import schedule_states
from evald.web import actions
from evald.web.api.paging import Paged
from evald.web.api.schemas import Listing, Page
from evald.web.context import AppContext, AppContextDep

router = APIRouter(tags=["suites"])


class ScheduleChoice(BaseModel):
    """A request to switch a schedule on or off."""

    model_config = ConfigDict(extra="forbid")

    suite: str
    key: str = Field(description="As `GET /schedules` gives it: the schedule's `name`, if it has one.")
    enabled: StrictBool | None = Field(description="`null` removes the override.")


def _suite_reports(service: AppContext, suites: Collection[Suite]) -> list[SuiteReport]:
    with service.database.reading() as connection:
        states = schedule_states(connection)
        finished = totals.last_finished(totals.totals(connection))
        incidents = totals.open_incident_counts(connection)

    def report(suite: Suite) -> SuiteReport:
        key = SuiteKey(suite.name, suite.environment)
        schedules = actions.schedule_reports(suite, states, now=utc_now())
        last = finished.get(key)
        return SuiteReport(
            name=suite.name,
            environment=suite.environment,
            cases=len(suite.cases),
            tags=sorted({tag for case in suite.cases for tag in case.tags}),
            schedules=schedules,
            next_run=actions.next_run_of(schedules),
            last_finished_at=last.last_ended_at if last else None,
            last_summary=last.last_summary if last else None,
            open_incidents=incidents.get(key, 0),
        )

    return [report(suite) for suite in suites]


@router.get("/suites")
def list_suites(service: AppContextDep) -> Listing[SuiteReport]:
    """Every suite of the config in force."""
    return Listing(data=_suite_reports(service, service.project().suites.values()))


@router.get("/suites/{name:path}")
def get_suite(service: AppContextDep, name: str) -> SuiteReport:
    """One suite of the config in force."""
    return _suite_reports(service, [actions.configured_suite(service, name)])[0]


@router.get("/schedules")
def list_schedules(service: AppContextDep) -> Listing[ScheduleReport]:
    """Every schedule of the config in force."""
    with service.database.reading() as connection:
        states = schedule_states(connection)
    now = utc_now()
    schedules = []
    for suite in service.project().suites.values():
        schedules += actions.schedule_reports(suite, states, now=now)
    return Listing(data=schedules)


@router.post("/schedules/override")
def override_schedule(service: AppContextDep, choice: ScheduleChoice) -> ScheduleReport:
    """Switch a schedule on or off. The choice is stored, and overrides the file."""
    return actions.switch_schedule(service, choice.suite, choice.key, choice.enabled)


@router.get("/history")
def case_history(
    service: AppContextDep, paging: Paged, suite: str, name: str, environment: str = ""
) -> Page[HistoryEntry]:
    """One case's results, newest first."""
    scope = SuiteScope(suite, environment)
    found = []
    with service.database.reading() as connection:
        total = count_results(connection, scope, name)
        if paging.offset < total:
            found = timeline(connection, scope, name, limit=paging.limit, offset=paging.offset)
    return Page(data=[HistoryEntry.of(each.run, each.outcome) for each in found], meta=paging.meta(total))
