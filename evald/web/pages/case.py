"""A case's page: when it began to fail, and what changed."""

from dataclasses import dataclass

from fastapi import APIRouter, HTTPException, Request, Response
from sqlalchemy import Connection

from evald.alerts.differences import compare_with_last_good
from evald.records.changes import Change
from evald.records.results import PASSED
from evald.redact import preview
from evald.store.results import RunOutcome, outcomes_of, trials_of
from evald.store.timelines import SuiteScope, case_timeline
from evald.web import actions
from evald.web.api.paging import PageNumber, Paging
from evald.web.context import AppContextDep
from evald.web.pages.render import render
from evald.web.pages.result_views import ResultView, result_views

RESULTS_PER_PAGE = 30
GRADED = (*PASSED, "fail")
router = APIRouter(prefix="/ui")


@dataclass(frozen=True, slots=True)
class FailureStart:
    """Where a stretch of failures or errors began."""

    last_good: RunOutcome | None
    first_bad: RunOutcome


def _failure_start(connection: Connection, scope: SuiteScope, result: RunOutcome) -> FailureStart:
    name = result.outcome.name
    good = case_timeline(connection, scope, name, limit=1, statuses=PASSED, before=result.run.seq)
    # A stretch of errors began after the last verdict of any kind.
    preceding = good
    if result.outcome.status == "error":
        preceding = case_timeline(connection, scope, name, limit=1, statuses=GRADED, before=result.run.seq)
    # An outage between the last good run and the first wrong answer isn't when the case began to fail.
    bad = case_timeline(
        connection,
        scope,
        name,
        limit=1,
        statuses=[result.outcome.status],
        after=preceding[0].run.seq if preceding else None,
        oldest_first=True,
    )
    return FailureStart(good[0] if good else None, bad[0] if bad else result)


def _changes_at(connection: Connection, start: FailureStart) -> list[Change]:
    if start.last_good is None:
        return []
    bad = start.first_bad
    compared = compare_with_last_good(connection, bad.run, [bad.outcome], {bad.outcome.name: start.last_good.run.seq})
    return [change for each in compared.values() for change in each.changes]


def _result_in_run(connection: Connection, run_id: str, suite: str, name: str) -> RunOutcome:
    run = actions.stored_run(connection, run_id)
    found = outcomes_of(connection, run.seq, [name])
    if run.suite != suite or not found:
        raise HTTPException(404, f"That run has no result for {preview(name)}.")
    return RunOutcome(run, found[0])


def _result_view(connection: Connection, result: RunOutcome | None) -> ResultView | None:
    if result is None:
        return None
    return next(iter(result_views(connection, result.run, [result.outcome])), None)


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
    """One result of a case, the latest unless `run` names another, with where its failure began and its timeline."""
    scope = SuiteScope(suite, environment)
    paging = Paging(page, RESULTS_PER_PAGE)
    with service.database.reading() as connection:
        # One more than is shown tells whether there is another page, and what the oldest one shown changed from.
        timeline = case_timeline(connection, scope, name, limit=paging.limit + 1, offset=paging.offset)
        newest = timeline[:1] if page == 1 else case_timeline(connection, scope, name, limit=1)
        if not newest:
            if name not in (case.name for case in actions.configured_suite(service, suite).cases):
                raise HTTPException(404, f"The suite has no case named {preview(name)}.")
            return render(request, "case", suite=suite, name=name, environment=environment, chosen=None)
        if newest[0].outcome.status == "skipped":
            # A cancelled run says nothing of the case, and mustn't hide that it is failing.
            newest = case_timeline(connection, scope, name, limit=1, statuses=(*GRADED, "error")) or newest
        chosen = _result_in_run(connection, run, suite, name) if run else newest[0]
        scope = SuiteScope(suite, chosen.run.environment)
        start = _failure_start(connection, scope, chosen) if chosen.outcome.status in ("fail", "error") else None
        return render(
            request,
            "case",
            suite=suite,
            name=name,
            environment=scope.environment,
            chosen=_result_view(connection, chosen),
            trials=trials_of(connection, chosen.run.seq, chosen.outcome.position) if chosen.outcome.trials > 1 else [],
            newest=newest[0],
            last_good=_result_view(connection, start.last_good if start else None),
            first_bad=_result_view(connection, start.first_bad if start else None),
            changes=_changes_at(connection, start) if start else [],
            timeline=timeline,
            paging=paging,
        )
