"""A run's page, which is where an alert leads, and two runs compared."""

from collections.abc import Sequence

from fastapi import APIRouter, HTTPException, Request, Response
from sqlalchemy import Connection

from evald.alerts.differences import SinceLastGood, compare_with_last_good
from evald.analysis.compare import compare_runs
from evald.analysis.triage_budget import TriageBudget
from evald.records.changes import distinct
from evald.records.results import CaseStatus, Outcome
from evald.records.runs import Run
from evald.store import case_history, listings, suite_overview
from evald.store.diagnoses import stored_diagnoses
from evald.store.runs import SuiteScope
from evald.web import actions
from evald.web.api.paging import PageNumber, Paging
from evald.web.context import AppContextDep
from evald.web.pages.render import render
from evald.web.pages.result_views import result_views

CASES_PER_PAGE = 100
MAX_VIEWS = 10
# How far back a run's page looks for a last good result. A case's own page has no such limit.
EARLIER_RUNS = 100
router = APIRouter(prefix="/ui")


def _since_last_good(
    connection: Connection, run: Run, failures: Sequence[Outcome], earlier: Sequence[Run]
) -> dict[str, SinceLastGood]:
    last_good = case_history.last_good_runs(
        connection, [each.seq for each in earlier], [each.name for each in failures]
    )
    return compare_with_last_good(connection, run, failures, last_good)


@router.get("/runs/{run_id}")
def run_page(
    service: AppContextDep, request: Request, run_id: str, status: CaseStatus | None = None, page: PageNumber = 1
) -> Response:
    """A run's results, worst first, with the first failures in full."""
    paging = Paging(page, CASES_PER_PAGE)
    with service.database.reading() as connection:
        run = actions.stored_run(connection, run_id)
        counts = listings.status_counts(connection, run)
        outcomes = listings.worst_first(connection, run, status=status, limit=paging.limit, offset=paging.offset)
        failures = [outcome for outcome in outcomes if outcome.status in ("fail", "error")][:MAX_VIEWS]
        scope = SuiteScope(run.suite, run.environment)
        earlier = suite_overview.finished_runs(connection, scope, limit=EARLIER_RUNS if failures else 1, before=run.seq)
        comparisons = _since_last_good(connection, run, failures, earlier)
        return render(
            request,
            "run",
            run=run,
            counts=counts,
            views=sorted(result_views(connection, run, failures), key=lambda each: failures.index(each.outcome)),
            others=outcomes[len(failures) :],
            comparisons=comparisons,
            changes=distinct([*run.model_changes, *(each for one in comparisons.values() for each in one.changes)]),
            previous=earlier[0] if earlier else None,
            diagnoses=stored_diagnoses(connection, run),
            triage_budget=TriageBudget().in_words(),
            status=status,
            paging=paging,
            total=counts.get(status, 0) if status else sum(counts.values()),
        )


@router.get("/compare")
def compare_page(service: AppContextDep, request: Request, a: str, b: str) -> Response:
    """What differs between two runs that have ended."""
    with service.database.reading() as connection:
        before = actions.stored_run(connection, a)
        after = actions.stored_run(connection, b)
        if not (before.ended and after.ended):
            raise HTTPException(409, "Runs can be compared once both have ended.")
        choices = suite_overview.finished_runs(connection, SuiteScope(after.suite), limit=EARLIER_RUNS)
        choices += {run.id: run for run in (after, before) if run not in choices}.values()
        return render(request, "compare", comparison=compare_runs(connection, before, after), choices=choices)
