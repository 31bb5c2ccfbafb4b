"""A case's page: when it began to fail, and what changed."""

from dataclasses import dataclass

from fastapi import APIRouter, HTTPException, Request, Response
from sqlalchemy import Connection

from evald.records.results import Outcome
from evald.records.runs import Run
from evald.redact import preview
from evald.store.incidents import compare_with_last_good
from evald.store.results import outcomes_of, trials_of
from evald.store.timelines import PASSED, SuiteScope, case_timeline
from evald.web import actions
from evald.web.api.paging import PageNumber, Paging
from evald.web.context import AppContextDep
from evald.web.pages.render import render
from evald.web.pages.result_views import ResultView, result_views

RESULTS_PER_PAGE = 30
GRADED = (*PASSED, "fail")
Result = tuple[Run, Outcome]
router = APIRouter(prefix="/ui")


@dataclass(frozen=True, slots=True)
class FailureStart:
    """Where the trouble that a result is part of began."""

    last_good: Result | None
    first_bad: Result


def _onset(connection: Connection, place: SuiteScope, run: Run, outcome: Outcome) -> FailureStart:
    good = case_timeline(connection, place, outcome.name, limit=1, statuses=PASSED, before=run.seq)
    # Trouble without a verdict began after the last verdict of any kind.
    ended_by = good
    if outcome.status == "error":
        ended_by = case_timeline(connection, place, outcome.name, limit=1, statuses=GRADED, before=run.seq)
    # An outage between the last good run and the first wrong answer isn't when the case began to fail.
    bad = case_timeline(
        connection,
        place,
        outcome.name,
        limit=1,
        statuses=[outcome.status],
        after=ended_by[0][0].seq if ended_by else None,
        oldest_first=True,
    )
    return FailureStart(good[0] if good else None, bad[0] if bad else (run, outcome))


def _result_view(connection: Connection, result: Result | None) -> ResultView | None:
    return next(iter(result_views(connection, result[0], [result[1]])), None) if result else None


@router.get("/case")
def case_page(
    service: AppContextDep,
    request: Request,
    suite: str,
    name: str,
    environment: str = "",
    run: str = "",
    page: PageNumber = 1,
) -> Response:
    place, paging = SuiteScope(suite, environment), Paging(page, RESULTS_PER_PAGE)
    with service.database.reading() as connection:
        # One more than is shown tells whether there is another page, and what the oldest one shown changed from.
        timeline = case_timeline(connection, place, name, limit=paging.limit + 1, offset=paging.offset)
        newest = timeline[:1] if page == 1 else case_timeline(connection, place, name, limit=1)
        if not newest:
            if name not in (case.name for case in actions.configured_suite(service, suite).cases):
                raise HTTPException(404, f"The suite has no case named {preview(name)}.")
            return render(request, "case", suite=suite, name=name, environment=environment, chosen=None)
        if newest[0][1].status == "skipped":
            # A cancelled run says nothing of the case, and mustn't hide that it is failing.
            newest = case_timeline(connection, place, name, limit=1, statuses=(*GRADED, "error")) or newest
        chosen = newest[0]
        if run:
            wanted = actions.stored_run(connection, run)
            if wanted.suite != suite or not (found := outcomes_of(connection, wanted.seq, [name])):
                raise HTTPException(404, f"That run has no result for {preview(name)}.")
            chosen = wanted, found[0]
        place, changes = SuiteScope(suite, chosen[0].environment), []
        onset = _onset(connection, place, *chosen) if chosen[1].status in ("fail", "error") else None
        if onset and onset.last_good:
            (bad_run, bad), good_run = onset.first_bad, onset.last_good[0]
            compared = compare_with_last_good(connection, bad_run, [bad], {bad.name: good_run.seq})
            changes = [change for each in compared.values() for change in each.changes]
        return render(
            request,
            "case",
            suite=suite,
            name=name,
            environment=place.environment,
            chosen=_result_view(connection, chosen),
            trials=trials_of(connection, chosen[0].seq, chosen[1].position) if chosen[1].trials > 1 else [],
            newest=newest[0],
            last_good=_result_view(connection, onset.last_good if onset else None),
            first_bad=_result_view(connection, onset.first_bad if onset else None),
            changes=changes,
            timeline=timeline,
            paging=paging,
        )
