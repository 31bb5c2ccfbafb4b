"""What the pages' buttons do. Each is a POST that leads back to a page."""

import asyncio
from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from evald.analysis.triage import triage_run
from evald.records.runs import Run
from evald.transport.http import HttpClient
from evald.web import actions
from evald.web.context import AppContext, AppContextDep
from evald.web.links import Links

router = APIRouter(prefix="/ui")


@router.post("/run-now")
def run_now(service: AppContextDep, suite: str, tag: str = "") -> Response:
    """Queue a run, and go to its page."""
    run = actions.start_run(service, suite, tags=[tag] if tag else [], from_page=True)
    return RedirectResponse(Links(service.root).run(run.id), 303)


@router.post("/runs/{run_id}/cancel")
def cancel(service: AppContextDep, run_id: str) -> Response:
    """Cancel a run, and go to its page."""
    return RedirectResponse(Links(service.root).run(actions.cancel_run(service, run_id).id), 303)


@router.post("/switch")
def switch(service: AppContextDep, suite: str, key: str, to: Literal["on", "off", "file"]) -> Response:
    """Switch a schedule on or off, or back to what the file says."""
    actions.switch_schedule(service, suite, key, None if to == "file" else to == "on")
    return RedirectResponse(f"{Links(service.root).suite(suite)}#schedules", 303)


async def _triage(service: AppContext, run: Run) -> None:
    async with HttpClient() as http:
        await triage_run(service.project(), service.database, http, run)


@router.post("/runs/{run_id}/triage")
async def triage(service: AppContextDep, request: Request, run_id: str) -> Response:
    """Diagnose a run's failures, and go to the result."""
    run = await service.database.read(actions.stored_run, run_id)
    # A second click waits for the first, and doesn't make the same model calls again.
    under_way: dict[str, asyncio.Task[None]] = request.app.state.triages
    if run.id not in under_way:
        under_way[run.id] = asyncio.create_task(_triage(service, run))
        under_way[run.id].add_done_callback(lambda _: under_way.pop(run.id))
    await asyncio.shield(under_way[run.id])
    return RedirectResponse(f"{Links(service.root).run(run.id)}#triage", 303)
