"""Incidents, and the deliveries that report them."""

from typing import Literal

from fastapi import APIRouter

from evald.records.deliveries import DeliveryReport
from evald.records.incidents import IncidentReport
from evald.store import listings
from evald.web.api.paging import Paged
from evald.web.api.schemas import Page
from evald.web.context import AppContextDep

router = APIRouter(tags=["alerts"])


@router.get("/incidents")
def list_incidents(
    service: AppContextDep, paging: Paged, suite: str = "", state: Literal["open", "closed"] | None = None
) -> Page[IncidentReport]:
    """Incidents, newest first."""
    with service.database.reading() as connection:
        found = listings.list_incidents(connection, suite=suite, state=state, limit=paging.limit, offset=paging.offset)
    return Page(data=[incident.report() for incident in found.rows], meta=paging.meta(found.total))


@router.get("/deliveries")
def list_deliveries(
    service: AppContextDep,
    paging: Paged,
    channel: str = "",
    state: Literal["pending", "sent", "given_up", "failed"] | None = None,
) -> Page[DeliveryReport]:
    """Deliveries, newest first. `failed` is given up, or still pending after an error."""
    with service.database.reading() as connection:
        found = listings.list_deliveries(
            connection, channel=channel, state=state, limit=paging.limit, offset=paging.offset
        )
    return Page(data=[delivery.report() for delivery in found.rows], meta=paging.meta(found.total))
