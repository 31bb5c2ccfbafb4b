"""An Adaptive Card, for a Microsoft Teams workflow that starts with "When a Teams webhook request is received"."""

from datetime import datetime
from typing import Any

from evald.channels.base import Channel
from evald.channels.message import Message, message_of, utf16_length
from evald.channels.post import ChannelRequest, json_bytes
from evald.records.incidents import Event

# Teams takes "about 28 KB", and measures a message in UTF-16. The workflow answers 202 before it posts, so a
# message that is too large would be lost unseen: hence the margin.
MAX_BYTES = 26_000
FINAL_STATUSES = (400, 413)
COLORS = {"bad": "attention", "good": "good", "neutral": "default"}


def _text(text: str, *, spacing: str = "default", **style: str) -> dict[str, Any]:
    # A TextBlock would read Markdown. A TextRun doesn't.
    return {"type": "RichTextBlock", "spacing": spacing, "inlines": [{"type": "TextRun", "text": text, **style}]}


def _body(message: Message) -> bytes:
    lines = [
        _text(line, spacing="none" if index else "medium")
        for paragraph in message.paragraphs
        for index, line in enumerate(paragraph.split("\n"))
    ]
    card = {
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "msteams": {"width": "Full"},
        "body": [_text(message.title, weight="bolder", size="medium", color=COLORS[message.tone]), *lines],
        "actions": [{"type": "Action.OpenUrl", "title": label, "url": url} for label, url in message.links.items()],
    }
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": None, "content": card}
    return json_bytes({"type": "message", "attachments": [attachment]})


def _fits(message: Message) -> bool:
    body = _body(message)
    return max(len(body), 2 * utf16_length(body.decode())) <= MAX_BYTES


def render(channel: Channel, event: Event, delivery_id: str, now: datetime) -> list[ChannelRequest]:
    return [ChannelRequest(_body(message_of(event).cut_until(_fits)))]
