"""Which channels have been told of which incidents: a row links an incident to each delivery of its alert."""

from collections.abc import Collection, Sequence
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, and_, delete, exists, or_, select

from evald.channels.base import Channel
from evald.records.incidents import Incident, IncidentKind
from evald.records.runs import SuiteKey
from evald.store.incidents import incident_from
from evald.store.plans import CHUNK
from evald.store.sql import insert_new
from evald.store.tables import announcements, incidents, outbox

WITH_DELIVERIES = announcements.join(outbox, outbox.c.seq == announcements.c.delivery)
WITH_BOTH = WITH_DELIVERIES.join(incidents, incidents.c.id == announcements.c.incident)
IS_OPEN = incidents.c.closed_at.is_(None)


def link(connection: Connection, about: Sequence[Incident], delivery: int) -> None:
    """Store that the delivery with this `seq` announces these incidents."""
    insert_new(connection, announcements, [{"incident": incident.id, "delivery": delivery} for incident in about])


def forget(connection: Connection, ids: Sequence[int | None]) -> None:
    """Delete the links of these incidents, so that no channel counts as told."""
    for start in range(0, len(ids), CHUNK):
        connection.execute(delete(announcements).where(announcements.c.incident.in_(ids[start : start + CHUNK])))


def _reaches(channel: Channel, channels: Sequence[Channel]) -> ColumnElement[bool]:
    """Whether a delivery has reached a channel's receiver or is on its way, also under an earlier name."""
    c = outbox.c
    destination = channel.destination()
    # Two channels may share a receiver, and each is owed its own alert.
    siblings = [other.name for other in channels if other.name != channel.name and other.destination() == destination]
    by_receiver = and_(c.destination == destination, c.channel.not_in(siblings))
    by_name = and_(c.channel == channel.name, or_(c.state == "pending", c.destination.is_(None)))
    return and_(c.state != "given_up", or_(by_receiver, by_name))


def _is_untold(channel: Channel, channels: Sequence[Channel]) -> ColumnElement[bool]:
    is_linked = announcements.c.incident == incidents.c.id
    return and_(IS_OPEN, ~exists().select_from(WITH_DELIVERIES).where(is_linked, _reaches(channel, channels)))


def untold_kinds(
    connection: Connection, channel: Channel, channels: Sequence[Channel]
) -> list[tuple[SuiteKey, IncidentKind]]:
    """The suites and kinds of the open incidents that one of the channels hasn't had."""
    c = incidents.c
    query = select(c.suite, c.environment, c.kind).where(_is_untold(channel, channels)).distinct()
    return [(SuiteKey(suite, environment), kind) for suite, environment, kind in connection.execute(query)]


def untold(connection: Connection, key: SuiteKey, channel: Channel, channels: Sequence[Channel]) -> list[Incident]:
    """A suite's open incidents that one of the channels hasn't had, oldest first."""
    c = incidents.c
    here = (c.suite == key.suite, c.environment == key.environment)
    query = select(incidents).where(*here, _is_untold(channel, channels)).order_by(c.id)
    return [incident_from(row) for row in connection.execute(query)]


def refusals(connection: Connection, key: SuiteKey, channel: Channel) -> dict[int | None, list[datetime]]:
    """When a channel, with the settings that it has now, refused each of a suite's open incidents. By their ids."""
    c = outbox.c
    here = (IS_OPEN, incidents.c.suite == key.suite, incidents.c.environment == key.environment)
    refused = (c.state == "given_up", c.settings_version == channel.settings_version())
    query = select(incidents.c.id, c.ended_at).select_from(WITH_BOTH).where(*here, *refused)
    found: dict[int | None, list[datetime]] = {}
    for incident, ended_at in connection.execute(query):
        found.setdefault(incident, []).append(ended_at)
    return found


def delivery_of_page(
    connection: Connection, pages: Collection[str], channel: Channel, channels: Sequence[Channel]
) -> int | None:
    """The `seq` of a delivery that opens one of these pages at the channel, for an incident that is still open."""
    has_page = (IS_OPEN, incidents.c.page.in_(pages), _reaches(channel, channels))
    seq: int | None = connection.scalar(select(outbox.c.seq).select_from(WITH_BOTH).where(*has_page).limit(1))
    return seq


def was_paged(connection: Connection, pages: Collection[str], channel: Channel, channels: Sequence[Channel]) -> bool:
    """Whether one of these pages was ever opened at the channel."""
    had_page = (incidents.c.page.in_(pages), _reaches(channel, channels))
    return connection.scalar(select(outbox.c.seq).select_from(WITH_BOTH).where(*had_page).limit(1)) is not None
