"""Incidents, and the deliveries that tell of them."""

from typing import Literal

from fastapi import APIRouter
from fastapi.responses import JSONResponse

from evald.store import listings
from evald.web.api import schemas
from evald.web.api.paging import Paged
from evald.web.context import AppContextDep

router = APIRouter(tags=["alerts"])


@router.get("/incidents", response_model=schemas.Page[schemas.Incident])
def list_incidents(
    service: AppContextDep, paging: Paged, suite: str = "", state: Literal["open", "closed"] | None = None
) -> JSONResponse:
    """Newest first."""
    with service.database.reading() as connection:
        found, total = listings.list_incidents(
            connection, suite=suite, state=state, limit=paging.limit, offset=paging.offset
        )
    return paging.reply([incident.to_json() for incident in found], total)


@router.get("/deliveries", response_model=schemas.Page[schemas.Delivery])
def list_deliveries(
    service: AppContextDep,
    paging: Paged,
    channel: str = "",
    state: Literal["pending", "sent", "given_up", "failed"] | None = None,
) -> JSONResponse:
    """Newest first. `failed` is given up, or still pending after an error."""
    with service.database.reading() as connection:
        found, total = listings.list_deliveries(
            connection, channel=channel, state=state, limit=paging.limit, offset=paging.offset
        )
    return paging.reply([delivery.to_json() for delivery in found], total)
