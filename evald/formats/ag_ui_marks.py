"""What frameworks say inside AG-UI's events, where the protocol has no field for it: failed calls and stop reasons."""

from typing import Any

from evald.formats.calls import STATUS_WORDS
from evald.formats.endings import ending_of, stop_steps
from evald.formats.shapes import as_text, json_in
from evald.formats.steps import Stop
from evald.formats.streamed_turn import StreamedCall, StreamedTurn


def _inside(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def mark_outcome(call: StreamedCall, encrypted_value: Any) -> None:
    """pydantic-ai puts a result's outcome where encrypted reasoning would be."""
    if outcome := _inside(json_in(encrypted_value), "pydantic_ai", "outcome"):
        status = STATUS_WORDS.get(as_text(outcome), "error")
        call.status = call.status if status == "ok" else status


def label_of(event: dict[str, Any]) -> str:
    """The name of a `CUSTOM`, `RAW` or activity event."""
    raw = event.get("event")
    labels = (event.get("name"), event.get("activityType"), _inside(raw, "event"), _inside(raw, "type"))
    return as_text(next(filter(None, labels), None))


class RawEvents:
    """Takes the events of LangGraph and Agno that their adapters pass on unchanged."""

    def __init__(self, turn: StreamedTurn) -> None:
        self._turn = turn
        # Why the last model call stopped, if it was cut off or refused.
        self.stops: list[Stop] = []

    def _call(self, id: Any) -> StreamedCall | None:
        return self._turn.calls.get(as_text(id))

    def _fail(self, call: StreamedCall | None, error: Any) -> None:
        if call:
            call.status = "error"
            call.result = call.result or error

    def take(self, raw: Any) -> None:
        """Add the `event` of a `RAW` event, or the `rawEvent` of any other."""
        kind = _inside(raw, "event")
        output = _inside(raw, "data", "output")
        if kind in ("ToolCallError", "TeamToolCallError"):
            self._fail(self._call(_inside(raw, "tool", "tool_call_id")), raw.get("error"))
        elif kind == "on_tool_error":
            self._fail(self._call(_inside(raw, "data", "tool_call_id")), _inside(raw, "data", "error"))
        elif kind == "on_tool_end" and (call := self._call(_inside(output, "tool_call_id"))):
            call.repair_arguments(_inside(raw, "data", "input"))
            if output.get("status") == "error":
                self._fail(call, output.get("content"))
        elif kind == "on_chat_model_end" and isinstance(metadata := _inside(output, "response_metadata"), dict):
            self.stops = [stop for stop in stop_steps(metadata) if ending_of(stop) in ("cut_off", "blocked")]
