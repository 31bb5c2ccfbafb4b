"""Liveness and readiness."""

import asyncio

from fastapi import APIRouter, Request, Response

from evald.clock import utc_now
from evald.store import daemon_state
from evald.store.database import Database, DatabaseUnavailable
from evald.web.api.schemas import Health
from evald.web.context import AppContextDep

WRITE_SECONDS = 3
router = APIRouter(tags=["health"])


class WriteProbe:
    """Tests that the database takes a write. It makes one at a time, so that probes can't take all its threads."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._under_way: asyncio.Task[bool] | None = None

    async def _write(self) -> bool:
        try:
            await self._database.write(daemon_state.prove_writable, now=utc_now())
        except DatabaseUnavailable:
            return False
        return True

    async def succeeds(self) -> bool:
        """Whether a write gets through in time."""
        if self._under_way is None or self._under_way.done():
            self._under_way = asyncio.create_task(self._write())
        done, _ = await asyncio.wait([self._under_way], timeout=WRITE_SECONDS)
        return any(task.result() for task in done)


@router.get("/healthz")
async def healthz() -> Health:
    """The process is alive. This doesn't touch the database."""
    return Health(status="ok")


@router.get("/readyz", responses={503: {"model": Health}})
async def readyz(service: AppContextDep, request: Request, response: Response) -> Health:
    """The database takes a write, no earlier write is waiting for it, and the daemon isn't stopping."""
    is_held_up = service.is_stopping() or service.database.stalled_writes
    if not is_held_up and await request.app.state.probe.succeeds():
        return Health(status="ok")
    response.status_code = 503
    return Health(status="unavailable")
