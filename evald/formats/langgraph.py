"""The state of a LangGraph graph, as `POST /runs/wait` returns it."""

from typing import Any

from evald.errors import NoVerdict, Transient
from evald.formats.base import ReplyFormat
from evald.formats.shapes import (
    CallLog,
    WrongShape,
    as_text,
    content_text,
    mapping,
    mappings,
    optional_mapping,
    optional_text,
    required,
    usage_of,
)
from evald.records.transcript import Transcript, Usage, total_usage
from evald.redact import one_line


class LangGraphFormat(ReplyFormat):
    """Reads the `messages` in a graph's state."""

    def read(self, reply: Any) -> Transcript:
        state = mapping(reply, "the reply")
        if state.get("__error__"):
            raise Transient(f"the graph failed: {one_line(as_text(state['__error__']))}")
        if state.get("__interrupt__"):
            raise NoVerdict(f"the run is paused at an interrupt: {one_line(as_text(state['__interrupt__']))}")
        calls = CallLog()
        last = None
        usages: list[Usage | None] = []
        for message in mappings(required(state, "messages"), "`messages`"):
            kind = message.get("type")
            if kind == "ai":
                last = message
                usages.append(usage_of(message.get("usage_metadata")))
                for call in mappings(message.get("tool_calls"), "`tool_calls`"):
                    calls.request(call.get("name"), call.get("args"), call.get("id"))
                for call in mappings(message.get("invalid_tool_calls"), "`invalid_tool_calls`"):
                    calls.request(call.get("name") or "(unnamed)", call.get("args"), call.get("id"))
            elif kind == "tool":
                calls.answer(
                    message.get("tool_call_id"), message.get("content"), failed=message.get("status") == "error"
                )
            elif kind == "human":
                usages.clear()  # A thread's state repeats its earlier turns, which were counted then.
        if last is None:
            raise WrongShape("`messages` has no message of type `ai`")
        model = optional_mapping(last.get("response_metadata"), "`response_metadata`").get("model_name")
        output = content_text(last.get("content"))
        return Transcript(output, calls.all, optional_text(model, "`model_name`"), total_usage(usages))
