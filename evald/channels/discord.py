"""The `discord` channel."""

import re
from urllib.parse import urlsplit

from evald import __version__
from evald.channels.http import ChannelRequest, HttpChannel
from evald.channels.message import AlertMessage, escaped_to_fit, utf16_length
from evald.channels.notification import Notification, json_bytes
from evald.clock import iso

# Together they stay under the 6,000 characters that a message's embeds may have.
MAX_TITLE = 256
MAX_DESCRIPTION = 4096
COLORS = {"bad": 0xD1242F, "good": 0x1A7F37, "neutral": 0x6E7781}
# An underscore inside a word is no markup.
MARKUP = re.compile(r"[\\*~|`\[]|(?<![^\W_])_|_(?![^\W_])")
# The URL that Discord hands out names no version, and so gets an old one whose Retry-After counts milliseconds.
UNVERSIONED = re.compile(r"^(https://(?:\w+\.)?discord(?:app)?\.com/api)(?=/webhooks/)")


class DiscordChannel(HttpChannel):
    """Posts one embed to a Discord webhook."""

    # Discord restricts a client that keeps calling a deleted webhook (404), or keeps using a bad token.
    permanent_statuses = (400, 401, 403, 404, 413)

    def render(self, notification: Notification) -> list[ChannelRequest]:
        message = notification.message.cut_until(_fits)
        embed = {
            "title": escaped_to_fit(message.title, _escape, MAX_TITLE),
            "description": _description(message),
            "color": COLORS[message.tone],
            "timestamp": iso(notification.event.timestamp),
        }
        body = json_bytes({"embeds": [embed], "allowed_mentions": {"parse": []}})
        headers = {"User-Agent": f"DiscordBot (evald, {__version__})"}
        return [ChannelRequest(_request_url(self.url), body, headers)]


def _request_url(url: str) -> str:
    parts = urlsplit(UNVERSIONED.sub(r"\1/v10", url))
    # The rest of the query stays as it is spelled, because it may be signed.
    kept = [pair for pair in parts.query.split("&") if pair and pair.partition("=")[0] != "wait"]
    # Without `wait`, Discord answers 2xx even for a message that it doesn't save.
    return parts._replace(query="&".join([*kept, "wait=true"])).geturl()


def _escape(text: str) -> str:
    return MARKUP.sub(r"\\\g<0>", text)


def _description(message: AlertMessage) -> str:
    # Nothing is markup inside a code block, and a message's texts have no run of backticks that could end one.
    text = "\n\n".join(message.paragraphs)
    links = " · ".join(f"[{label}]({url})" for label, url in message.links.items())
    return f"```\n{text}\n```\n{links}" if text else links


def _fits(message: AlertMessage) -> bool:
    return utf16_length(_description(message)) <= MAX_DESCRIPTION
