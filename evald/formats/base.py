"""What every reply format is."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from evald.formats.builder import Reading, TurnBuilder, collect_steps, whole_steps
from evald.formats.history import with_last_turns_tokens
from evald.formats.shapes import WrongShape
from evald.formats.steps import Failure, Step, UserMessage
from evald.records.transcript import PendingTurn, Transcript
from evald.transport.streams import EventStream

NO_STREAMS = "it is a stream of events, which needs another `format`, or `extract`"


class ReplyFormat(ABC):
    """One shape of reply. Targets name it in their `format`."""

    # What leaves no sign in this format, and the cure: one sentence for each.
    blind_spots: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def read(self, reply: Any) -> Transcript:
        """Read a reply, which is parsed JSON. Raise NoVerdict if the turn failed or is unfinished."""

    def read_partial(self, reply: Any) -> Transcript:
        """Read what happened in a run, even in one that failed or paused. It is for showing, and never graded."""
        return self.read(reply)


def build(steps: Sequence[Step], turn: PendingTurn | None) -> Reading:
    """What the steps of one turn amount to."""
    builder = TurnBuilder(earlier=turn.earlier if turn else ())
    for step in steps:
        builder.add(step)
    return builder.reading()


class StepFormat(ReplyFormat):
    """A format that only translates a reply into steps, and leaves their meaning to the shared rules."""

    @abstractmethod
    def steps(self, reply: dict[str, Any]) -> Iterator[Step]:
        """The reply's steps in order. Raise WrongShape where it isn't in this format."""

    def stream_steps(self, stream: EventStream, turn: PendingTurn | None) -> Iterator[Step]:
        """The steps of a streamed reply, if the format has those. They hold a Failure if it has no closing event."""
        raise WrongShape(NO_STREAMS)

    def own_steps(self, steps: Sequence[Step], turn: PendingTurn) -> Sequence[Step]:
        """The steps without those of earlier turns, if a reply in this format can repeat them."""
        return steps

    def reading(self, reply: Any, turn: PendingTurn | None = None) -> Reading:
        """What the reply shows, as the answer to this turn if one is given."""
        if isinstance(reply, EventStream):
            steps = collect_steps(lambda: self.stream_steps(reply, turn))
            if reply.fault:
                steps.insert(0, Failure(reply.fault))
            # With no message of the user's it has no history, even if the agent says what it said before.
            if not any(isinstance(step, UserMessage) for step in steps):
                return build(steps, turn)
        else:
            steps = whole_steps(self.steps, reply)
        if turn is None:
            return build(with_last_turns_tokens(steps), None)
        # A failure is never history.
        failures = [step for step in steps if isinstance(step, Failure)]
        return build([*failures, *self.own_steps(steps, turn)], turn)

    def read(self, reply: Any) -> Transcript:
        reading = self.reading(reply)
        if error := reading.fault or reading.interruption:
            raise error
        return reading.transcript

    def read_partial(self, reply: Any) -> Transcript:
        return self.reading(reply).transcript
