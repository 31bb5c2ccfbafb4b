"""PagerDuty's Events API v2. A suite has at most two pages open: one for its cases, and one for its runs."""

from datetime import datetime
from typing import Any

from evald.channels.base import PagerDutyConfig
from evald.channels.message import Message, message_of
from evald.channels.post import ChannelRequest, json_bytes
from evald.clock import iso
from evald.fingerprints import canonical_json, fingerprint
from evald.records.incidents import Event

MAX_SUMMARY = 1024
MAX_BYTES = 512_000
FINAL_STATUSES = (400, 413)


def _keys(event: Event, delivery_id: str) -> tuple[list[str], list[str]]:
    """The dedup keys to trigger, and those to resolve."""
    data = event.data
    # Two names can be longer than the 255 characters of a key.
    suite = fingerprint(canonical_json([data["environment"], data["suite"]]))
    cases, run, own = f"evald-cases-{suite}", f"evald-run-{suite}", f"evald-{delivery_id}"
    match event.type:
        case "cases.failed" | "cases.errored":
            return [cases], []
        case "cases.recovered" | "cases.removed":
            return [], ([] if data["still_open"] else [cases]) + ([run] if data.get("suite_removed") else [])
        case "cases.still_failing":
            return ([cases] if data["still_open"] else []) + ([run] if data["reason"] else []), []
        case "run.errored":
            return [run], []
        case "run.recovered":
            return [], [run]
        case "notify.test":
            return [own], [own]
        case "model.changed" | "config.rejected":
            return [own], []


def _trigger(message: Message, event: Event) -> dict[str, Any]:
    data = event.data
    details = {"facts": list(message.facts), "cases": message.cases.lines, "changes": message.changes.lines}
    first_line = next(iter([*message.cases.shown, *message.facts]), "").removeprefix("• ")
    payload = {
        "summary": f"{message.title}. {first_line}"[:MAX_SUMMARY],
        "source": data["environment"] or "evald",
        "severity": "error" if message.tone == "bad" else "info",
        "timestamp": iso(event.timestamp),
        "component": data["suite"] or "evald",
        "class": event.type,
        "custom_details": {name: lines for name, lines in details.items() if lines},
    }
    links = [{"href": url, "text": label} for label, url in message.links.items()]
    return {"payload": payload, "client": "evald", "client_url": data["url"], "links": links}


def render(channel: PagerDutyConfig, event: Event, delivery_id: str, now: datetime) -> list[ChannelRequest]:
    def post(action: str, key: str, **more: Any) -> ChannelRequest:
        return ChannelRequest(
            json_bytes({"routing_key": channel.routing_key, "event_action": action, "dedup_key": key, **more})
        )

    def trigger(key: str) -> ChannelRequest:
        def whole(message: Message) -> ChannelRequest:
            return post("trigger", key, **_trigger(message, event))

        return whole(message_of(event).cut_until(lambda shorter: len(whole(shorter).body) <= MAX_BYTES))

    to_trigger, to_resolve = _keys(event, delivery_id)
    return [*map(trigger, to_trigger), *(post("resolve", key) for key in to_resolve)]
