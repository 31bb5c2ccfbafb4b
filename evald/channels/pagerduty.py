"""The `pagerduty` channel."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import AfterValidator

from evald.channels.http import ChannelRequest, HttpChannel
from evald.channels.message import AlertMessage
from evald.channels.notification import Notification, json_bytes
from evald.clock import iso
from evald.fields import Secret, not_blank
from evald.fingerprints import canonical_json, fingerprint
from evald.records.events import (
    CasesErrored,
    CasesFailed,
    CasesRecovered,
    CasesRemoved,
    CasesStillFailing,
    Event,
    EventType,
    NotifyTest,
    RunErrored,
    RunRecovered,
)

MAX_SUMMARY = 1024
MAX_BYTES = 512_000
RECOVERIES: tuple[EventType, ...] = ("cases.recovered", "run.recovered")
# An open page is its own reminder, and the other events have nothing that would resolve them.
DEFAULT_EVENTS = ("cases.failed", "cases.errored", "cases.removed", "run.errored", "notify.test", *RECOVERIES)


class PagerDutyChannel(HttpChannel):
    """Pages through PagerDuty's Events API v2. A suite has at most two pages open: for its cases, and for its runs."""

    permanent_statuses = (400, 413)

    url: str = "https://events.pagerduty.com/v2/enqueue"
    """The address of the Events API."""
    routing_key: Annotated[Secret, AfterValidator(not_blank)]
    """The service's Events API v2 integration key."""

    def wants(self, event_type: EventType, suite: str | None) -> bool:
        # Whatever a recovery would resolve, a removal must resolve too.
        if event_type == "cases.removed" and any(self.wants(recovery, suite) for recovery in RECOVERIES):
            return True
        return super().wants(event_type, suite)

    def wants_by_default(self, event_type: EventType) -> bool:
        return event_type in DEFAULT_EVENTS

    def render(self, notification: Notification) -> list[ChannelRequest]:
        keys = _dedup_keys(notification)
        triggers = [self._trigger(key, notification) for key in keys.trigger]
        return triggers + [self._request("resolve", key) for key in keys.resolve]

    def _request(self, action: str, key: str, **more: Any) -> ChannelRequest:
        body = {"routing_key": self.routing_key, "event_action": action, "dedup_key": key, **more}
        return ChannelRequest(self.url, json_bytes(body))

    def _trigger(self, key: str, notification: Notification) -> ChannelRequest:
        def request(message: AlertMessage) -> ChannelRequest:
            return self._request("trigger", key, **_page(message, notification.event))

        return request(notification.message.cut_until(lambda shorter: len(request(shorter).body) <= MAX_BYTES))


@dataclass(frozen=True, slots=True)
class _DedupKeys:
    """The pages that an event triggers, and those that it resolves."""

    trigger: list[str] = field(default_factory=list)
    resolve: list[str] = field(default_factory=list)


def _dedup_keys(notification: Notification) -> _DedupKeys:
    data = notification.event.data
    # Two names can be longer than the 255 characters of a key.
    suite = fingerprint(canonical_json([data.environment, data.suite]))
    cases_key = f"evald-cases-{suite}"
    run_key = f"evald-run-{suite}"
    own_key = f"evald-{notification.id}"
    keys = _DedupKeys()
    match data:
        case CasesFailed() | CasesErrored():
            keys.trigger.append(cases_key)
        case CasesRecovered() | CasesRemoved():
            if not data.still_open:
                keys.resolve.append(cases_key)
            if isinstance(data, CasesRemoved) and data.suite_removed:
                keys.resolve.append(run_key)
        case CasesStillFailing():
            if data.still_open:
                keys.trigger.append(cases_key)
            if data.reason:
                keys.trigger.append(run_key)
        case RunErrored():
            keys.trigger.append(run_key)
        case RunRecovered():
            keys.resolve.append(run_key)
        case NotifyTest():
            keys.trigger.append(own_key)
            keys.resolve.append(own_key)
        case _:
            keys.trigger.append(own_key)
    return keys


def _page(message: AlertMessage, event: Event) -> dict[str, Any]:
    data = event.data
    details = {"facts": list(message.facts), "cases": message.cases.lines, "changes": message.changes.lines}
    first_line = next(iter([*message.cases.shown, *message.facts]), "").removeprefix("• ")
    payload = {
        "summary": f"{message.title}. {first_line}"[:MAX_SUMMARY],
        "source": data.environment or "evald",
        "severity": "error" if message.tone == "bad" else "info",
        "timestamp": iso(event.timestamp),
        "component": data.suite or "evald",
        "class": event.type,
        "custom_details": {name: lines for name, lines in details.items() if lines},
    }
    links = [{"href": url, "text": label} for label, url in message.links.items()]
    return {"payload": payload, "client": "evald", "client_url": data.url, "links": links}
