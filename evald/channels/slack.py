"""Block Kit, for a Slack incoming webhook."""

import html
from datetime import datetime
from typing import Any

from evald.channels.base import Channel
from evald.channels.message import Message, escaped_to_fit, message_of, utf16_length
from evald.channels.post import ChannelRequest, json_bytes
from evald.records.incidents import Event

MAX_HEADER = 150
MAX_SECTION = 3000
# A bad payload, a revoked token, a deleted webhook or channel, an archived channel.
FINAL_STATUSES = (400, 403, 404, 410)


def _escape(text: str) -> str:
    return html.escape(text, quote=False)


def _plain(escaped: str) -> dict[str, Any]:
    return {"type": "plain_text", "text": escaped, "emoji": False}


def _fits(message: Message) -> bool:
    return all(utf16_length(_escape(paragraph)) <= MAX_SECTION for paragraph in message.paragraphs)


def render(channel: Channel, event: Event, delivery_id: str, now: datetime) -> list[ChannelRequest]:
    message = message_of(event).cut_until(_fits)
    links = [
        {"type": "mrkdwn", "text": f"<{_escape(url)}|{label}>", "verbatim": True}
        for label, url in message.links.items()
    ]
    blocks = [
        {"type": "header", "text": _plain(escaped_to_fit(message.title, _escape, MAX_HEADER))},
        *({"type": "section", "text": _plain(_escape(paragraph))} for paragraph in message.paragraphs),
        {"type": "context", "elements": links},
    ]
    # Beside blocks, `text` is what a notification shows.
    return [
        ChannelRequest(
            json_bytes({"text": _escape(message.title), "mrkdwn": False, "blocks": blocks, "unfurl_links": False})
        )
    ]
