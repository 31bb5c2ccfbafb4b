"""The home page: what needs attention, then every suite."""

from dataclasses import dataclass
from datetime import datetime

from fastapi import APIRouter, Request, Response

from evald.clock import utc_now
from evald.records.runs import Run
from evald.store import daemon_state, listings, runs, timelines, totals
from evald.store.schedules import schedule_states
from evald.web import actions
from evald.web.api.paging import PageNumber, Paging
from evald.web.context import AppContextDep
from evald.web.pages.charts import Chart, pass_rate_chart
from evald.web.pages.render import render

SUITES_PER_PAGE, STRIP_RUNS, MAX_INCIDENTS, MAX_DELIVERIES = 24, 20, 8, 3
router = APIRouter()


@dataclass(frozen=True, slots=True, kw_only=True)
class Card:
    suite: str
    environment: str
    configured: bool
    # Finished, and oldest first.
    runs: list[Run]
    unended: list[Run]
    incidents: int
    next_run: datetime | None
    trend: Chart | None


@router.get("/")
def home(service: AppContextDep, request: Request, page: PageNumber = 1) -> Response:
    configured = {(suite.name, suite.environment): suite for suite in service.project().suites.values()}
    paging, now = Paging(page, SUITES_PER_PAGE), utc_now()
    with service.database.reading() as connection:
        sums, unended = totals.totals(connection), runs.unended_runs(connection)
        last, counts = totals.last_finished(sums), totals.open_incident_counts(connection)
        failing = {place for place, total in last.items() if total.status == "fail"}
        places = sorted(
            {*configured, *((t.suite, t.environment) for t in sums), *((r.suite, r.environment) for r in unended)},
            key=lambda place: (place not in configured, place not in counts, place not in failing, place),
        )
        states = schedule_states(connection)

        def card(place: tuple[str, str]) -> Card:
            recent = timelines.finished_runs(connection, timelines.SuiteScope(*place), limit=STRIP_RUNS)[::-1]
            switches = actions.schedule_statuses(configured[place], states, now=now) if place in configured else []
            return Card(
                suite=place[0],
                environment=place[1],
                configured=place in configured,
                runs=recent,
                unended=[run for run in unended if (run.suite, run.environment) == place],
                incidents=counts.get(place, 0),
                next_run=actions.next_run_of(switches),
                trend=pass_rate_chart(recent),
            )

        return render(
            request,
            "home",
            cards=[card(place) for place in places[paging.offset :][: paging.limit]],
            paging=paging,
            total=len(places),
            incidents=listings.list_incidents(connection, state="open", limit=MAX_INCIDENTS),
            undelivered=listings.list_deliveries(connection, state="failed", limit=MAX_DELIVERIES),
            rejected=daemon_state.rejected_config(connection),
        )
