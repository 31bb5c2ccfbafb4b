"""The base class of channels, and the error that a delivery fails with."""

import inspect
import json
from abc import abstractmethod
from collections.abc import Collection
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from evald.errors import EvaldError
from evald.fields import ConfigModel, Name, NameList, Names, Seconds
from evald.fingerprints import canonical_json, fingerprint
from evald.records.events import CLOSED_BY_HAND, EventType

if TYPE_CHECKING:
    from evald.channels.notification import Notification


class DeliveryError(EvaldError):
    """A channel didn't take an event.

    The delivery is tried again, no sooner than `retry_after` seconds, unless the error is `permanent`.
    """

    def __init__(self, message: str, *, permanent: bool = False, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.permanent = permanent
        self.retry_after = retry_after


class Channel(ConfigModel):
    """A place that events are sent to. A subclass declares its config keys as fields, and overrides `send`."""

    # The HTTP statuses by which the receiver says that it will never take a message. These refuse the message
    # itself. A 401, 403 or 404 is often a receiver in mid-deploy, or a config that is about to be fixed.
    permanent_statuses: ClassVar[Collection[int]] = (400, 410, 413, 415, 422)
    # Whether its receiver keeps a page open for each key in `Notification.pages`, until that key is resolved.
    keeps_pages: ClassVar[bool] = False

    name: Name
    """Stands for the channel in logs, pages and the outbox. The default is its type."""
    type: str
    """The kind of channel."""
    suites: Names | None = None
    """Send only the events of these suites. An event that has no suite is always sent."""
    events: Annotated[tuple[EventType, ...], NameList] | None = None
    """Send only these types of event."""
    remind_seconds: Seconds = 86400
    """The time from the last alert about a suite to a `cases.still_failing` reminder."""

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        super().__pydantic_init_subclass__(**options)
        # A plain function would send its message, fail when it is awaited, and send it again on every retry.
        if not inspect.iscoroutinefunction(cls.send):
            raise TypeError(f"{cls.__name__}.send should be defined with `async def`")

    @abstractmethod
    async def send(self, notification: "Notification") -> None:
        """Deliver one event, and return once the receiver has it.

        After any exception it is tried again later, except after a `DeliveryError` that is `permanent`.
        """

    def wants(self, event_type: EventType, suite: str | None) -> bool:
        """Whether an event of this type and suite goes to this channel."""
        if suite is not None and self.suites is not None and suite not in self.suites:
            return False
        if self.events is None:
            return self.wants_by_default(event_type)
        return event_type in self.events

    def wants_by_default(self, event_type: EventType) -> bool:
        """Whether this type of event is sent when the config has no `events`."""
        return event_type not in CLOSED_BY_HAND

    def receiver(self) -> Any:
        """What tells its receiver from others, as JSON values. By default, its own keys other than secrets."""
        return self.model_dump(mode="json", exclude=set(Channel.model_fields))

    def destination(self) -> str:
        """A hash of its receiver, by which a channel is known again after it is renamed."""
        return fingerprint(canonical_json([self.type, self.receiver()]))

    def settings_version(self) -> str:
        """A hash of all of its keys, secrets included. What it refused is offered again once this changes."""
        return fingerprint(json.dumps(self.model_dump(), default=str))
