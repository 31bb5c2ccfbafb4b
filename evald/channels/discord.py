"""One embed, for a Discord webhook."""

import re
from datetime import datetime

from evald import __version__
from evald.channels.base import Channel
from evald.channels.message import Message, escaped_to_fit, message_of, utf16_length
from evald.channels.post import ChannelRequest, json_bytes
from evald.clock import iso
from evald.records.incidents import Event

# Together they stay under the 6,000 characters that a message's embeds may have.
MAX_TITLE = 256
MAX_DESCRIPTION = 4096
# Discord restricts a client that keeps calling a deleted webhook (404), or keeps using a bad token.
FINAL_STATUSES = (400, 401, 403, 404, 413)
COLORS = {"bad": 0xD1242F, "good": 0x1A7F37, "neutral": 0x6E7781}
# An underscore inside a word is no markup.
MARKUP = re.compile(r"[\\*~|`\[]|(?<![^\W_])_|_(?![^\W_])")
# The URL that Discord hands out names no version, and so gets an old one whose Retry-After counts milliseconds.
UNVERSIONED = re.compile(r"^(https://(?:\w+\.)?discord(?:app)?\.com/api)(?=/webhooks/)")


def _escape(text: str) -> str:
    return MARKUP.sub(r"\\\g<0>", text)


def _description(message: Message) -> str:
    # Nothing is markup inside a code block, and a message's texts have no run of backticks that could end one.
    text = "\n\n".join(message.paragraphs)
    links = " · ".join(f"[{label}]({url})" for label, url in message.links.items())
    return f"```\n{text}\n```\n{links}" if text else links


def render(channel: Channel, event: Event, delivery_id: str, now: datetime) -> list[ChannelRequest]:
    message = message_of(event).cut_until(lambda shorter: utf16_length(_description(shorter)) <= MAX_DESCRIPTION)
    embed = {
        "title": escaped_to_fit(message.title, _escape, MAX_TITLE),
        "description": _description(message),
        "color": COLORS[message.tone],
        "timestamp": iso(event.timestamp),
    }
    body = json_bytes({"embeds": [embed], "allowed_mentions": {"parse": []}})
    url = UNVERSIONED.sub(r"\1/v10", channel.url)
    # Without `wait`, Discord answers 2xx even for a message that it doesn't save.
    return [ChannelRequest(body, {"User-Agent": f"DiscordBot (evald, {__version__})"}, query={"wait": "true"}, url=url)]
