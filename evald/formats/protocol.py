"""Formats that are a protocol: they say what to send, as well as how to read the reply."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from evald.formats.base import StepFormat
from evald.formats.builder import Reading
from evald.formats.endings import failure_steps
from evald.formats.shapes import WrongShape
from evald.formats.steps import Step
from evald.records.transcript import PendingTurn, Transcript
from evald.redact import preview
from evald.transport.streams import Event, EventStream


@dataclass(frozen=True, slots=True, kw_only=True)
class Dialogue:
    """What a protocol's request is made from."""

    turn: PendingTurn
    session_id: str
    # New for each turn.
    message_id: str
    # The unread replies to the earlier turns, where they were kept. They have the server's own ids.
    replies: Sequence[Any] = ()

    def earlier_turns(self) -> Iterator[tuple[Transcript, Any]]:
        """Each earlier turn with its reply, or with None."""
        return zip_longest(self.turn.earlier, self.replies)

    def input_id(self, index: int) -> str:
        """The id of the user's message in that turn, which stays the same when it is sent again as history."""
        return f"{self.session_id}-{index + 1}"


class ProtocolFormat(StepFormat):
    """A format whose protocol has a request too, which is the default `body` of an `http` target."""

    @abstractmethod
    def request(self, dialogue: Dialogue) -> dict[str, Any]:
        """The body for the turn that is pending."""

    def headers(self, body: Any) -> dict[str, str]:
        """The headers that the protocol wants with that body."""
        return {"Accept": "text/event-stream"}

    def follow_up(self, body: Any, reply: Any) -> dict[str, Any] | None:
        """Another body to send, if this reply to that body isn't the turn's last."""
        return None

    def without_history(self, reply: Any, dialogue: Dialogue) -> Any:
        """The reply without what only the earlier replies can show to be a repeat."""
        return reply

    def may_be_a_question(self, transcript: Transcript) -> bool:
        """Whether a pause may only be a question to the user, which the next turn answers."""
        return False


class EventProtocol(ProtocolFormat):
    """A protocol whose replies are always streams. A Python function may return the events as a list."""

    def steps(self, reply: dict[str, Any]) -> Iterator[Step]:
        if "jsonrpc" not in reply:
            yield from failure_steps(reply)
        raise WrongShape(f"it should be a stream of events, not {preview(reply, 120)}")

    def reading(self, reply: Any, turn: PendingTurn | None = None) -> Reading:
        return super().reading(as_stream(reply), turn)


def as_stream(reply: Any) -> Any:
    """A list of events as a stream, and any other reply as it is."""
    return EventStream([Event(item) for item in reply]) if isinstance(reply, list) and reply else reply
