"""The steps of a reply. A format translates its reply into these, and all formats share the rules that follow.

A `ToolCall` is a step too. One with the status `requested` waits for its `Result`.
"""

from dataclasses import dataclass
from typing import Any

from evald.errors import NoVerdict
from evald.records.transcript import CallStatus, Ending, ToolCall, Usage


@dataclass(frozen=True, slots=True)
class UserMessage:
    """What the user said, or what a service said in the user's role."""

    text: str


@dataclass(frozen=True, slots=True)
class ModelMessage:
    """The start of a message of the model. Its other steps follow."""

    model: str | None = None


@dataclass(frozen=True, slots=True)
class Tokens:
    """What one model call used. None means that a call was made, and the reply doesn't say."""

    usage: Usage | None


@dataclass(frozen=True, slots=True)
class Stop:
    """Why the model stopped, in the provider's word, and the key that held it."""

    reason: str
    key: str


@dataclass(frozen=True, slots=True)
class Text:
    """Text that the agent showed. Pieces that follow one another are one text."""

    text: str
    # Commentary is never the answer.
    is_commentary: bool = False
    is_refusal: bool = False


@dataclass(frozen=True, slots=True)
class Thought:
    """The model's reasoning."""

    text: str


@dataclass(frozen=True, slots=True)
class Result:
    """What came of a call. It names the call by its id, or else by its tool."""

    id: str | None
    content: Any
    status: CallStatus = "ok"
    name: str | None = None


@dataclass(frozen=True, slots=True)
class HiddenCalls:
    """A reason why there may be more calls than the reply shows."""

    reason: str
    # Whether the reply has no place for calls, as against a part that may be one.
    is_by_design: bool = False


@dataclass(frozen=True, slots=True)
class Answer:
    """The answer, where the reply names one. Otherwise it is the text that ends the turn."""

    text: str


@dataclass(frozen=True, slots=True)
class Totals:
    """What the reply says of the whole turn."""

    model: str | None = None
    usage: Usage | None = None


@dataclass(frozen=True, slots=True)
class End:
    """How the turn ended, where the reply says so."""

    ends: Ending
    reason: str
    # The calls that a pause waits for. None means all that have no result.
    waiting: tuple[ToolCall, ...] | None = ()
    # Whether `read_reply` raises the reason. Its caller has no case to say that the ending is expected.
    is_error: bool = False


@dataclass(frozen=True, slots=True)
class Failure:
    """The reply reports that the turn failed, so it can't be graded."""

    error: NoVerdict


@dataclass(frozen=True, slots=True)
class NoAnswer:
    """Nothing in the reply answers the input. That is an error, unless a pause or a block explains it."""

    error: NoVerdict


Step = (
    UserMessage
    | ModelMessage
    | Tokens
    | Stop
    | Text
    | Thought
    | ToolCall
    | Result
    | HiddenCalls
    | Answer
    | Totals
    | End
    | Failure
    | NoAnswer
)
