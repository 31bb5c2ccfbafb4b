"""evald's own reply format."""

from dataclasses import replace
from typing import Any

from evald.formats.base import ReplyFormat
from evald.formats.shapes import WrongShape, as_text, mapping, mappings, optional_text, required, tool_call, usage_of
from evald.records.transcript import STATUSES, ToolCall, Transcript
from evald.redact import preview


def _call(item: dict[str, Any]) -> ToolCall:
    status: Any = "ok" if item.get("status") is None else item["status"]
    if status not in STATUSES:
        raise WrongShape(f"a call's `status` should be one of {', '.join(STATUSES)}, not {preview(status)}")
    arguments = {} if item.get("arguments") is None else item["arguments"]
    call = tool_call(required(item, "name"), arguments, status, id=item.get("id"), result=item.get("result"))
    member = optional_text(item.get("member"), "a call's `member`")
    return replace(call, member=member) if member else call


class EvaldFormat(ReplyFormat):
    """Reads `{output, tool_calls, model, usage}`, the simplest reply that a service can give."""

    def read(self, reply: Any) -> Transcript:
        reply = mapping(reply, "the reply")
        if reply.get("object") == "response":
            raise WrongShape("it is from OpenAI's Responses API, which needs `format: responses`")
        calls = reply.get("tool_calls")
        return Transcript(
            as_text(required(reply, "output")),
            None if calls is None else [_call(item) for item in mappings(calls, "`tool_calls`")],
            optional_text(reply.get("model"), "`model`"),
            usage_of(reply.get("usage")),
        )
