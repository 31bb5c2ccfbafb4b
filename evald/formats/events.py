"""What the readers of streams share: events that report an error, and events that no format knows."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from evald.formats.endings import reported_failure
from evald.formats.run_errors import run_failure
from evald.formats.shapes import WrongShape, as_text
from evald.formats.steps import Failure, HiddenCalls, Step
from evald.redact import one_line, preview
from evald.transport.streams import Event, EventStream, broke_off

ERROR_EVENT = re.compile(
    r"(run|stream|response|agent|workflow)?[._-]?(error|failed|failure|exception|abort(ed)?)", re.I
)
HEARTBEATS = ("ping", "keepalive", "keep-alive", "keep_alive", "heartbeat")


def kind_of(event: Event) -> str:
    """An event's type, from its data or else from its `event:` field."""
    data = event.data if isinstance(event.data, dict) else {}
    return next((kind for kind in (data.get("type"), data.get("event"), event.name) if isinstance(kind, str)), "")


def is_heartbeat(event: Event) -> bool:
    """Whether the event only keeps the connection open."""
    label = kind_of(event) or event.data or ""
    return isinstance(label, str) and label.strip().lower() in ("", *HEARTBEATS)


def is_error_event(event: Event) -> bool:
    """Whether the event's type says that the run failed."""
    return any(ERROR_EVENT.fullmatch(label) for label in (kind_of(event), event.name or ""))


def error_text(event: Event) -> str:
    """What an event says went wrong."""
    data = event.data
    if isinstance(data, dict):
        data = next((data[key] for key in ("error", "errorText", "message", "reason") if data.get(key)), data)
    return as_text(data) or "it gave no reason"


def has_failed(event: Event) -> bool:
    """Whether the event reports an error, by its type or by a key at its top."""
    return is_error_event(event) or (isinstance(event.data, dict) and reported_failure(event.data) is not None)


class StreamReader:
    """Gives a format the events of its own protocol, and keeps what the others mean."""

    def __init__(self, stream: EventStream, failure: Callable[[str], Failure] = run_failure) -> None:
        self._stream = stream
        self._failure = failure
        self._failures: list[Failure] = []
        self._unknown: list[Event] = []
        self._known_count = 0

    def read(self, take: Callable[[str, dict[str, Any]], bool]) -> None:
        """Pass each event's type and data to `take`, which returns whether it knows the event."""
        for event in self._stream.events:
            try:
                if isinstance(event.data, dict) and take(kind_of(event), event.data):
                    self._known_count += 1
                elif has_failed(event):
                    self._failures.append(self._failure(error_text(event)))
                elif not is_heartbeat(event):
                    self._unknown.append(event)
            except WrongShape as error:
                # The events after it may still show a forbidden call.
                self._failures.append(Failure(error))

    def verdict_steps(self, *, missing: str | None) -> Iterator[Step]:
        """Whether the stream is whole and in this format. `missing` names its closing event, if that didn't come."""
        # Protocols share some types, such as `start`.
        if self._unknown and (not self._known_count or (missing and len(self._unknown) > self._known_count)):
            yield Failure(WrongShape(f"it is a stream of events such as {preview(self._unknown[0].data, 120)}"))
        yield from self._failures[:1]
        for event in self._unknown:
            if isinstance(event.data, str) and event.data.lstrip().startswith("{"):
                yield damaged_event(event)
                break
        if missing:
            yield Failure(broke_off(f"before {missing}"))
        for event in self._unknown[:1]:
            label = kind_of(event) or as_text(event.data)
            yield HiddenCalls(f"the stream has the unknown event `{one_line(label, 40)}`")


def damaged_event(event: Event) -> Failure:
    """An event that starts as JSON and isn't. It may have held a part of the answer, or a call."""
    return Failure(WrongShape(f"an event isn't valid JSON: {one_line(event.data, 120)}"))
