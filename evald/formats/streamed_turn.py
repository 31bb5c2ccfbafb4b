"""Collects the texts and calls of a stream for a user interface, where each comes in pieces under an id."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from evald.formats.calls import tool_call
from evald.formats.endings import STOP_REASONS
from evald.formats.run_errors import run_failure
from evald.formats.shapes import WrongShape, as_text, json_in, text
from evald.formats.steps import End, Failure, HiddenCalls, ModelMessage, Result, Step, Text, Thought
from evald.records.transcript import CallStatus, ToolCall
from evald.redact import one_line

# pydantic-ai has a notice of its own that the list of tools has changed.
ABOUT_A_CALL = re.compile(r"tool(?!.availability)|function.?call", re.IGNORECASE)
# How pydantic-ai's adapters pass on a provider's refusal.
REFUSAL_MESSAGE = "Content filter triggered"
# The codes of a block: a provider's stop reasons, and Agno's guardrails.
BLOCK_CODES = {
    *(reason for reason, ending in STOP_REASONS.items() if ending == "blocked"),
    *("input_check_error", "output_check_error"),
}


@dataclass(slots=True, eq=False)
class StreamedText:
    """One text of the agent's."""

    id: str
    pieces: list[str] = field(default_factory=list)
    # Whether it goes on from the text before it, in the same message.
    continues: bool = False

    @property
    def text(self) -> str:
        return "".join(self.pieces)


@dataclass(slots=True, eq=False)
class StreamedCall:
    """One call, with its result once that has come."""

    id: str
    name: str
    pieces: list[str] = field(default_factory=list)
    status: CallStatus = "requested"
    result: Any = None
    member: str | None = None
    # The messages that hold the call and its result, in a protocol that gives them ids.
    message_id: str | None = None
    result_id: str | None = None

    @property
    def has_ended(self) -> bool:
        return self.status not in ("requested", "paused")

    def end(self, result: Result) -> None:
        """Take the call's result. One that follows a failure doesn't undo it."""
        self.result = result.content
        if self.status not in ("error", "refused"):
            self.status = result.status

    def repair_arguments(self, arguments: Any) -> None:
        """Take these arguments unless the streamed ones are whole. LangGraph's adapter can drop their first piece."""
        if arguments is not None and not isinstance(json_in("".join(self.pieces)), dict):
            self.pieces = [as_text(arguments)]

    def as_call(self) -> ToolCall:
        call = tool_call(self.name, "".join(self.pieces), self.status, id=self.id, result=self.result)
        return replace(call, member=self.member)


class StreamedTurn:
    """The texts and calls of one turn, in the order in which they began."""

    def __init__(self) -> None:
        self.entries: list[StreamedText | StreamedCall] = []
        self.calls: dict[str, StreamedCall] = {}
        self.thoughts: list[str] = []
        self._open_texts: dict[str, StreamedText] = {}
        self._stray_results: list[Result] = []
        self._own_events: list[tuple[str, Any]] = []

    def start_text(self, id: str, *, continues: bool = False) -> StreamedText:
        """Begin a text, even if an earlier one had that id."""
        self._open_texts[id] = StreamedText(id, continues=continues)
        return self._open_texts[id]

    def add_text(self, id: str, delta: Any) -> None:
        """Add a piece to a text, which takes its place with the first of them."""
        streamed = self._open_texts.get(id) or self.start_text(id)
        if piece := text(delta, "a text's `delta`"):
            if not streamed.pieces:
                self.entries.append(streamed)
            streamed.pieces.append(piece)

    def start_call(self, id: Any, name: Any) -> StreamedCall:
        """The call with that id. It is a new one if the server uses the id again."""
        name = text(name, "a tool call's name")
        call = self.calls.get(as_text(id))
        if call is None or call.has_ended or call.name != name:
            call = self.calls[as_text(id)] = StreamedCall(as_text(id), name)
            self.entries.append(call)
        return call

    def call(self, id: Any) -> StreamedCall:
        """The call with that id, which must have begun."""
        if as_text(id) not in self.calls:
            raise WrongShape(f"the stream goes on with the call `{one_line(as_text(id), 40)}`, which it never began")
        return self.calls[as_text(id)]

    def add_result(self, result: Result) -> StreamedCall | None:
        """Give a result to its call, and return that. Text that follows is a new text, whatever its id."""
        self._open_texts.clear()
        call = self.calls.get(result.id or "")
        if call:
            call.end(result)
        else:
            self._stray_results.append(result)
        return call

    def add_own_event(self, label: str, payload: Any) -> None:
        """Note an event that the application defines. One that is named for tools may be a call."""
        if ABOUT_A_CALL.search(label):
            self._own_events.append((label, payload))

    def _hidden_calls(self) -> Iterator[HiddenCalls]:
        names = {entry.name for entry in self.entries if isinstance(entry, StreamedCall)}
        known = (names | self.calls.keys()) - {""}
        for label, payload in self._own_events:
            if known.isdisjoint(re.findall(r'"([^"]*)"', as_text([payload]))):
                yield HiddenCalls(f"the stream has the event `{one_line(label, 40)}`, which may be a call")
                return

    def steps(self) -> Iterator[Step]:
        """The steps of all that has come."""
        yield Thought("".join(self.thoughts))
        yield from self._stray_results
        for entry in self.entries:
            if isinstance(entry, StreamedCall):
                yield entry.as_call()
                continue
            if not entry.continues:
                yield ModelMessage()
            yield Text(entry.text)
        yield from self._hidden_calls()


def error_step(message: Any, code: Any = None) -> End | Failure:
    """What a stream's error means. These protocols have no other way to report a block."""
    words = as_text(message) or "it gave no reason"
    if as_text(code).lower().replace("-", "_") in BLOCK_CODES or words.startswith(REFUSAL_MESSAGE):
        return End("blocked", f"the run was blocked: {one_line(words, 200)}", is_error=True)
    return run_failure(f"{words} (code {as_text(code)})" if code else words)
