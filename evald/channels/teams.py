"""The `teams` channel."""

from typing import Any

from evald.channels.http import ChannelRequest, HttpChannel
from evald.channels.message import AlertMessage, utf16_length
from evald.channels.notification import Notification, json_bytes

# Teams takes "about 28 KB", and measures a message in UTF-16. The workflow answers 202 before it posts, so a
# message that is too large would be lost unseen: hence the margin.
MAX_BYTES = 26_000
COLORS = {"bad": "attention", "good": "good", "neutral": "default"}


class TeamsChannel(HttpChannel):
    """Posts an Adaptive Card to a Microsoft Teams workflow that a webhook request starts."""

    permanent_statuses = (400, 413)

    def render(self, notification: Notification) -> list[ChannelRequest]:
        return [ChannelRequest(self.url, _body(notification.message.cut_until(_fits)))]


def _text(text: str, *, spacing: str = "default", **style: str) -> dict[str, Any]:
    # A TextBlock would read Markdown. A TextRun doesn't.
    return {"type": "RichTextBlock", "spacing": spacing, "inlines": [{"type": "TextRun", "text": text, **style}]}


def _body(message: AlertMessage) -> bytes:
    blocks = [_text(message.title, weight="bolder", size="medium", color=COLORS[message.tone])]
    for paragraph in message.paragraphs:
        first, *others = paragraph.split("\n")
        blocks.append(_text(first, spacing="medium"))
        blocks += [_text(line, spacing="none") for line in others]
    card = {
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "msteams": {"width": "Full"},
        "body": blocks,
        "actions": [{"type": "Action.OpenUrl", "title": label, "url": url} for label, url in message.links.items()],
    }
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": None, "content": card}
    return json_bytes({"type": "message", "attachments": [attachment]})


def _fits(message: AlertMessage) -> bool:
    body = _body(message)
    return max(len(body), 2 * utf16_length(body.decode())) <= MAX_BYTES
