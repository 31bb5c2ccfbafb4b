"""What carries the SDK's messages to a server, under evald's rules for processes, proxies and sizes."""

from abc import ABC, abstractmethod
from contextlib import AbstractAsyncContextManager
from typing import Any

from evald.errors import NoVerdict
from evald.transport.replies import MAX_REPLY_BYTES

TOO_LARGE = f"the reply is larger than the limit of {MAX_REPLY_BYTES >> 20} MB"


class Channel(ABC):
    """The way to one server."""

    # Why the latest exchange broke, in evald's words. The SDK says no more than "Connection closed".
    fault: NoVerdict | None = None

    @abstractmethod
    def streams(self) -> AbstractAsyncContextManager[Any]:
        """What the SDK calls a transport: a stream of the server's messages, and one for the client's."""
