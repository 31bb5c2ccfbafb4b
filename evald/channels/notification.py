"""What a channel is given to send."""

import json
from collections.abc import Mapping
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from evald.channels.message import AlertMessage, message_of
from evald.records.events import Event
from evald.records.pages import PageChanges

if TYPE_CHECKING:
    from evald.transport.http import HttpClient


def json_bytes(value: Any) -> bytes:
    """A value as compact JSON in UTF-8."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


class Notification:
    """One attempt to deliver an event to a channel.

    `id` is the same on every attempt, so that a receiver can drop repeats. `sent_at` is the time of this attempt.
    `pages` is None if the event isn't from the outbox, or was stored under schema 0001.
    """

    def __init__(
        self, event: Event, *, id: str, sent_at: datetime, http: "HttpClient", pages: PageChanges | None = None
    ) -> None:
        self.event = event
        self.pages = pages
        self.id = id
        self.sent_at = sent_at
        self._http = http

    @cached_property
    def message(self) -> AlertMessage:
        """The event in words, for people to read."""
        return message_of(self.event)

    async def post(self, url: str, body: Any, *, headers: Mapping[str, str] | None = None) -> None:
        """POST a value as JSON, or bytes as they are. Any reply but a 2xx raises, and fails the delivery."""
        if not isinstance(body, bytes):
            body = json_bytes(body)
        all_headers = {"Content-Type": "application/json", **(headers or {})}
        await self._http.request("POST", url, headers=all_headers, body=body)
