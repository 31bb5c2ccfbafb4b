"""The event as JSON, signed as Standard Webhooks specifies."""

from datetime import datetime

from standardwebhooks import Webhook

from evald.channels.base import WebhookConfig
from evald.channels.post import ChannelRequest, json_bytes
from evald.records.incidents import Event

# These refuse the message itself. A 401, 403 or 404 is often a receiver in mid-deploy, or a config about to be fixed.
FINAL_STATUSES = (400, 410, 413, 415, 422)


def render(channel: WebhookConfig, event: Event, delivery_id: str, now: datetime) -> list[ChannelRequest]:
    body = json_bytes(event.to_json())
    # The timestamp is that of this try, because receivers refuse an old one as a replay.
    headers = {**(channel.headers or {}), "webhook-id": delivery_id, "webhook-timestamp": str(int(now.timestamp()))}
    if channel.secret:
        headers["webhook-signature"] = Webhook(channel.secret).sign(delivery_id, now, body)
    return [ChannelRequest(body, headers)]
