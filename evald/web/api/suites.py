"""Suites, their schedules, and a case's history."""

from collections.abc import Collection
from typing import Any

from fastapi import APIRouter
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field, StrictBool

from evald.clock import iso, utc_now
from evald.config.suite import Suite
from evald.records.results import Outcome
from evald.records.runs import Run
from evald.store import timelines, totals
from evald.store.schedules import schedule_states
from evald.web import actions
from evald.web.api import schemas
from evald.web.api.paging import Paged
from evald.web.context import AppContext, AppContextDep

router = APIRouter(tags=["suites"])


class ScheduleChoice(BaseModel):
    model_config = ConfigDict(extra="forbid")

    suite: str
    key: str = Field(description="As `GET /schedules` gives it: the schedule's `name`, if it has one.")
    enabled: StrictBool | None = Field(description="`null` hands the choice back to the file.")


def _schedule_json(switch: actions.ScheduleStatus) -> dict[str, Any]:
    schedule = switch.schedule
    return {
        "suite": switch.suite,
        "key": schedule.key,
        "cron": schedule.cron,
        "timezone": schedule.timezone,
        "description": schedule.times.in_words(),
        "tags": schedule.tags,
        "enabled": switch.enabled,
        "enabled_in_file": schedule.enabled,
        "override": switch.override,
        "next_run": iso(switch.next_run),
    }


def _suites_json(service: AppContext, suites: Collection[Suite]) -> list[dict[str, Any]]:
    with service.database.reading() as connection:
        states, finished = schedule_states(connection), totals.last_finished(totals.totals(connection))
        incidents = totals.open_incident_counts(connection)

    def described(suite: Suite) -> dict[str, Any]:
        switches, place = actions.schedule_statuses(suite, states, now=utc_now()), (suite.name, suite.environment)
        last = finished.get(place)
        return {
            "name": suite.name,
            "environment": suite.environment,
            "cases": len(suite.cases),
            "tags": sorted({tag for case in suite.cases for tag in case.tags}),
            "schedules": [_schedule_json(switch) for switch in switches],
            "next_run": iso(actions.next_run_of(switches)),
            "last_finished_at": last and iso(last.last_ended_at),
            "last_summary": last and last.last_summary,
            "open_incidents": incidents.get(place, 0),
        }

    return [described(suite) for suite in suites]


@router.get("/suites", response_model=schemas.Listing[schemas.Suite])
def list_suites(service: AppContextDep) -> JSONResponse:
    """Every suite of the config in force."""
    return JSONResponse({"data": _suites_json(service, service.project().suites.values())})


@router.get("/suites/{name:path}", response_model=schemas.Suite)
def get_suite(service: AppContextDep, name: str) -> JSONResponse:
    return JSONResponse(_suites_json(service, [actions.configured_suite(service, name)])[0])


@router.get("/schedules", response_model=schemas.Listing[schemas.Schedule])
def list_schedules(service: AppContextDep) -> JSONResponse:
    with service.database.reading() as connection:
        states, now = schedule_states(connection), utc_now()
    switches = [
        each
        for suite in service.project().suites.values()
        for each in actions.schedule_statuses(suite, states, now=now)
    ]
    return JSONResponse({"data": [_schedule_json(switch) for switch in switches]})


@router.post("/schedules/override", response_model=schemas.Schedule)
def override_schedule(service: AppContextDep, choice: ScheduleChoice) -> JSONResponse:
    """Switch a schedule on or off. The choice is stored, and overrides the file."""
    return JSONResponse(_schedule_json(actions.switch_schedule(service, choice.suite, choice.key, choice.enabled)))


def _past_json(run: Run, outcome: Outcome) -> dict[str, Any]:
    when = {"run_id": run.id, "suite": run.suite, "environment": run.environment, "started_at": iso(run.started_at)}
    return when | {key: getattr(outcome, key) for key in schemas.PastOutcome.model_fields if key not in when}


@router.get("/history", response_model=schemas.Page[schemas.PastOutcome])
def case_history(service: AppContextDep, paging: Paged, suite: str, name: str, environment: str = "") -> JSONResponse:
    """One case's results, newest first."""
    place = timelines.SuiteScope(suite, environment)
    with service.database.reading() as connection:
        total = timelines.count_case_results(connection, place, name)
        found = (
            timelines.case_timeline(connection, place, name, limit=paging.limit, offset=paging.offset)
            if paging.offset < total
            else []
        )
    return paging.reply([_past_json(*each) for each in found], total)
