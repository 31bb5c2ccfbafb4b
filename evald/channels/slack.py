"""The `slack` channel."""

import html
from typing import Any

from evald.channels.http import ChannelRequest, HttpChannel
from evald.channels.message import AlertMessage, escaped_to_fit, utf16_length
from evald.channels.notification import Notification, json_bytes

MAX_HEADER = 150
MAX_SECTION = 3000


class SlackChannel(HttpChannel):
    """Posts a Block Kit message to a Slack incoming webhook."""

    # A bad payload, a revoked token, a deleted webhook or channel, an archived channel.
    permanent_statuses = (400, 403, 404, 410)

    def render(self, notification: Notification) -> list[ChannelRequest]:
        message = notification.message.cut_until(_fits)
        links = [
            {"type": "mrkdwn", "text": f"<{_escape(url)}|{label}>", "verbatim": True}
            for label, url in message.links.items()
        ]
        blocks = [
            {"type": "header", "text": _plain(escaped_to_fit(message.title, _escape, MAX_HEADER))},
            *({"type": "section", "text": _plain(_escape(paragraph))} for paragraph in message.paragraphs),
            {"type": "context", "elements": links},
        ]
        # Beside blocks, `text` is what a push notification shows.
        body = {"text": _escape(message.title), "mrkdwn": False, "blocks": blocks, "unfurl_links": False}
        return [ChannelRequest(self.url, json_bytes(body))]


def _escape(text: str) -> str:
    return html.escape(text, quote=False)


def _plain(escaped: str) -> dict[str, Any]:
    return {"type": "plain_text", "text": escaped, "emoji": False}


def _fits(message: AlertMessage) -> bool:
    return all(utf16_length(_escape(paragraph)) <= MAX_SECTION for paragraph in message.paragraphs)
