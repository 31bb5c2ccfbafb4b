"""The pages that list runs, incidents and deliveries."""

from typing import Literal

from fastapi import APIRouter, Request, Response

from evald.store import listings, runs
from evald.web.api.paging import PageNumber, Paging
from evald.web.context import AppContextDep
from evald.web.pages.render import render

ROWS = 50
router = APIRouter(prefix="/ui")


@router.get("/runs")
def runs_page(service: AppContextDep, request: Request, suite: str = "", page: PageNumber = 1) -> Response:
    """The runs of one suite or of all, newest first."""
    paging = Paging(page, ROWS)
    with service.database.reading() as connection:
        found = runs.list_runs(connection, suite=suite or None, limit=ROWS, offset=paging.offset)
        total = runs.count_runs(connection, suite=suite or None)
    return render(request, "runs", runs=found, total=total, paging=paging, suite=suite)


@router.get("/incidents")
def incidents_page(
    service: AppContextDep, request: Request, state: Literal["open", "closed"] = "open", page: PageNumber = 1
) -> Response:
    """The open or the closed incidents, newest first."""
    paging = Paging(page, ROWS)
    with service.database.reading() as connection:
        found = listings.list_incidents(connection, state=state, limit=ROWS, offset=paging.offset)
    return render(request, "incidents", incidents=found.rows, total=found.total, paging=paging, state=state)


@router.get("/deliveries")
def deliveries_page(
    service: AppContextDep, request: Request, state: Literal["failed"] | None = None, page: PageNumber = 1
) -> Response:
    """Every delivery, or those that failed, newest first."""
    paging = Paging(page, ROWS)
    with service.database.reading() as connection:
        found = listings.list_deliveries(connection, state=state, limit=ROWS, offset=paging.offset)
    return render(request, "deliveries", deliveries=found.rows, total=found.total, paging=paging, state=state)
