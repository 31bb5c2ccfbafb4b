"""The base of evald's own channels, which all POST to a URL."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any

from evald.channels.base import Channel
from evald.channels.notification import Notification


@dataclass(frozen=True, slots=True)
class ChannelRequest:
    """One POST of JSON."""

    url: str
    body: bytes
    headers: dict[str, str] = field(default_factory=dict)


class HttpChannel(Channel):
    """A channel that renders an event as requests, and sends them in order."""

    url: str
    """Where to POST. It is treated as a secret, and never shown."""

    def receiver(self) -> Any:
        return self.url

    @abstractmethod
    def render(self, notification: Notification) -> list[ChannelRequest]:
        """The requests that deliver the event."""

    async def send(self, notification: Notification) -> None:
        for request in self.render(notification):
            await notification.post(request.url, request.body, headers=request.headers)
