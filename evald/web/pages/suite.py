"""A suite's page."""

from collections import Counter
from collections.abc import Mapping, Sequence

from fastapi import APIRouter, Request, Response

from evald.clock import utc_now
from evald.records.results import CaseStatus
from evald.store import case_history, listings, runs, suite_overview, totals
from evald.store.runs import SuiteScope
from evald.store.schedules import schedule_states
from evald.web import actions
from evald.web.api.paging import PageNumber, Paging
from evald.web.context import AppContextDep
from evald.web.pages import grid
from evald.web.pages.charts import suite_charts
from evald.web.pages.render import render

GRID_RUNS = 30
CASES_PER_PAGE = 50
MAX_INCIDENTS = 5
MAX_TAGS = 30
router = APIRouter(prefix="/ui")


@router.get("/suites/{name:path}")
def suite_page(
    service: AppContextDep,
    request: Request,
    name: str,
    environment: str = "",
    tag: str = "",
    status: CaseStatus | None = None,
    search: str = "",
    page: PageNumber = 1,
) -> Response:
    """A suite's charts and schedules, and a grid of its cases by its runs."""
    suite = service.project().suites.get(name)
    paging = Paging(page, CASES_PER_PAGE)
    with service.database.reading() as connection:
        # A suite that only `evald run` or the Python API knows is shown from its runs alone.
        if not (newest := runs.list_runs(connection, suite=name, limit=1)):
            suite = actions.configured_suite(service, name)
        environment = environment or (suite or newest[0]).environment
        recent = suite_overview.finished_runs(connection, SuiteScope(name, environment), limit=GRID_RUNS)
        tags: Mapping[str, Sequence[str]] = (
            {case.name: case.tags for case in suite.cases} if suite else suite_overview.planned_tags(connection, recent)
        )
        latest = suite_overview.latest_statuses(connection, recent)
        needle = search.strip().casefold()
        tagged = [case for case in tags if (not tag or tag in tags[case]) and needle in case.casefold()]
        chosen = [case for case in tagged if latest.get(case) == status] if status else tagged
        names = grid.worst_first(chosen, latest, suite_overview.non_pass_counts(connection, recent))
        names = names[paging.offset :][: paging.limit]
        columns = recent[::-1]
        cells = case_history.result_summaries(connection, [run.seq for run in recent], names)
        rows = [grid.row_of(case, columns, cells) for case in names]
        tag_counts = Counter(each for of_case in tags.values() for each in of_case)
        return render(
            request,
            "suite",
            name=name,
            environment=environment,
            environments=sorted({each.environment for each in totals.totals(connection) if each.suite == name}),
            runnable=suite is not None and suite.environment == environment,
            schedules=actions.schedule_reports(suite, schedule_states(connection), now=utc_now()) if suite else None,
            unended=[run for run in runs.unended_runs(connection) if run.suite == name],
            incidents=listings.list_incidents(connection, suite=name, state="open", limit=MAX_INCIDENTS),
            charts=suite_charts(columns),
            columns=columns,
            rows=rows,
            model_changes=grid.model_changes(columns, rows),
            tags=sorted(each for each, _ in tag_counts.most_common(MAX_TAGS)),
            counts=Counter(map(latest.get, tagged)),
            filters={"environment": environment, "tag": tag, "status": status, "search": search},
            paging=paging,
            total=len(chosen),
        )
