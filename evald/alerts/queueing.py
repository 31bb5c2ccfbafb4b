"""Puts events in the outbox for the channels that want them, and notes which incidents each channel has had."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from evald.channels.base import Channel
from evald.channels.routing import channels_for
from evald.records.events import Event
from evald.records.incidents import Incident
from evald.records.pages import PageChanges
from evald.store import announcements, outbox
from evald.store.incidents import lock_shared_pages, suites_on_pages


@dataclass(frozen=True, slots=True)
class Alert:
    """An event, with what it means for incidents. They are stored, and already changed, when it is queued."""

    event: Event
    announces: Sequence[Incident] = ()
    reminds_of: Sequence[Incident] = ()
    # Those that have closed, or have left their page for a new one.
    ends: Sequence[Incident] = ()


def queue_alerts(connection: Connection, alerts: Iterable[Alert], channels: Sequence[Channel]) -> None:
    """Queue each alert for those of the channels that should have it, in the caller's transaction."""
    for alert in alerts:
        for channel in channels:
            if _should_have(connection, alert, channel, channels):
                queue_alert_for(connection, alert, channel, channels)


def queue_alert_for(connection: Connection, alert: Alert, channel: Channel, channels: Sequence[Channel]) -> None:
    """Queue an alert for one of the channels."""
    delivery = None
    pages = PageChanges()
    if channel.keeps_pages:
        if any(incident.kind == "run" for incident in (*alert.announces, *alert.ends)):
            lock_shared_pages(connection)
        # Another suite behind the same dead `ready_url` may have opened the page.
        if outages := [incident for incident in alert.announces if incident.kind == "run"]:
            delivery = announcements.delivery_of_page(connection, _pages_of(outages), channel, channels)
        pages = _page_changes(connection, alert, channel)
    if delivery is None:
        delivery = outbox.add(connection, alert.event, channel, pages)
    announcements.link(connection, alert.announces, delivery)


def _pages_of(incidents: Iterable[Incident]) -> list[str]:
    return list(dict.fromkeys(incident.page for incident in incidents))


def _should_have(connection: Connection, alert: Alert, channel: Channel, channels: Sequence[Channel]) -> bool:
    event = alert.event
    if channels_for([channel], event.type, event.data.suite):
        return True
    # A suite that has left a channel's `suites` must still resolve the pages that it opened there.
    may_resolve = channel.keeps_pages and alert.ends and not alert.announces
    if may_resolve and channels_for([channel], event.type, None):
        return announcements.was_paged(connection, _pages_of(alert.ends), channel, channels)
    return False


def _page_changes(connection: Connection, alert: Alert, channel: Channel) -> PageChanges:
    ended = _pages_of(alert.ends)
    own_suite = alert.event.data.suite
    in_use = {
        page
        for page, suite in suites_on_pages(connection, ended)
        if suite == own_suite or channel.suites is None or suite in channel.suites
    }
    return PageChanges(
        trigger=_pages_of([*alert.announces, *alert.reminds_of]),
        resolve=[page for page in ended if page not in in_use],
    )
