"""A case's page: when it began to fail, and what changed."""

from collections.abc import Sequence
from itertools import pairwise

from fastapi import APIRouter, HTTPException, Request, Response
from sqlalchemy import Connection

from evald.alerts.differences import compare_with_last_good
from evald.records.changes import Change
from evald.redact import preview
from evald.store import case_history
from evald.store.case_history import FailureStart
from evald.store.results import RunOutcome, outcomes_of, trials_of
from evald.store.runs import SuiteScope
from evald.web import actions
from evald.web.api.paging import PageNumber, Paging
from evald.web.context import AppContextDep
from evald.web.pages.render import render
from evald.web.pages.result_views import ResultView, result_views

RESULTS_PER_PAGE = 30
router = APIRouter(prefix="/ui")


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


def _runs_after_edits(connection: Connection, newest_first: Sequence[RunOutcome]) -> set[int]:
    """The `seq` of each run whose case had been edited since the result before."""
    seqs = [result.run.seq for result in newest_first]
    cells = case_history.result_summaries(connection, seqs, {result.outcome.name for result in newest_first})
    identities = {seq: cell.case_identity for (seq, _), cell in cells.items()}
    return {seq for seq, before in pairwise(seqs) if identities.get(seq) != identities.get(before)}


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
        timeline = case_history.timeline(connection, scope, name, limit=paging.limit + 1, offset=paging.offset)
        newest = case_history.latest_result(connection, scope, name)
        if newest is None:
            if name not in (case.name for case in actions.configured_suite(service, suite).cases):
                raise HTTPException(404, f"The suite has no case named {preview(name)}.")
            return render(request, "case", suite=suite, name=name, environment=environment, chosen=None)
        chosen = _result_in_run(connection, run, suite, name) if run else newest
        is_bad = chosen.outcome.status in ("fail", "error")
        start = case_history.failure_start(connection, chosen) if is_bad else None
        return render(
            request,
            "case",
            suite=suite,
            name=name,
            environment=chosen.run.environment,
            chosen=_result_view(connection, chosen),
            trials=trials_of(connection, chosen.run.seq, chosen.outcome.position) if chosen.outcome.trials > 1 else [],
            newest=newest,
            last_good=_result_view(connection, start.last_good if start else None),
            first_bad=_result_view(connection, start.first_bad if start else None),
            changes=_changes_at(connection, start) if start else [],
            timeline=timeline,
            edited_in=_runs_after_edits(connection, timeline),
            paging=paging,
        )
