"""The `responses` format: OpenAI's Responses API."""

from typing import Any

from evald.errors import NoVerdict, Transient
from evald.formats.base import ReplyFormat
from evald.formats.shapes import (
    CallLog,
    as_text,
    content_text,
    mapping,
    mappings,
    optional_mapping,
    optional_text,
    required,
    text,
    tool_call,
    usage_of,
)
from evald.records.transcript import CallStatus, ToolCall, Transcript
from evald.redact import one_line, preview

# What names the work of a hosted tool, and what holds its result.
HOSTED_ARGUMENTS = ("queries", "code", "operation")
HOSTED_RESULTS = ("output", "outputs", "results")


def _hosted_call(kind: str, item: dict[str, Any]) -> ToolCall:
    status: CallStatus = "requested"
    if item.get("error") or item.get("status") in ("failed", "incomplete"):
        status = "error"
    elif item.get("status") == "completed" or (item.get("status") is None and item.get("output") is not None):
        status = "ok"
    result = item.get("error") or next((item[key] for key in HOSTED_RESULTS if item.get(key) is not None), None)
    if kind == "mcp_call":
        return tool_call(item.get("name"), item.get("arguments"), status, id=item.get("id"), result=result)
    arguments = optional_mapping(item.get("action"), "`action`") | {k: item[k] for k in HOSTED_ARGUMENTS if k in item}
    return tool_call(kind.removesuffix("_call"), arguments, status, id=item.get("id"), result=result)


def output_items(reply: Any) -> list[dict[str, Any]]:
    """The items of a response that ran to its end."""
    reply = mapping(reply, "the reply")
    if reply.get("error") or reply.get("status") == "failed":
        raise Transient(f"the response failed: {one_line(as_text(reply.get('error')))}")
    if reply.get("status") not in (None, "completed"):
        details = one_line(as_text(reply.get("incomplete_details")))
        raise NoVerdict(f"the response's status is {preview(reply['status'])} {details}".rstrip())
    return mappings(required(reply, "output"), "`output`")


def note_items(items: list[dict[str, Any]], calls: CallLog) -> str:
    """Add the items' calls, and return the text that follows the last input: a user's message or a tool's result."""
    output = ""
    for item in items:
        kind = text(item.get("type", "message" if "role" in item else None), "an item's `type`")
        if kind == "message":
            if item.get("role", "assistant") != "assistant":
                output = ""
            elif item.get("phase") != "commentary":
                output += content_text(item.get("content"))
        elif kind.endswith("_call_output"):
            calls.answer(item.get("call_id"), item.get("output"))
            output = ""
        elif kind == "function_call":
            calls.request(item.get("name"), item.get("arguments"), item.get("call_id"))
        elif kind == "custom_tool_call":
            calls.request(item.get("name"), {"input": item.get("input")}, item.get("call_id"))
        elif kind == "mcp_approval_request":
            calls.all.append(tool_call(item.get("name"), item.get("arguments"), "paused", id=item.get("id")))
        elif kind.endswith("_call") and item.get("call_id"):
            # The client runs these (shell, computer), and their `status` describes the item, not an execution.
            call = _hosted_call(kind, item)
            calls.request(call.name, call.arguments, item["call_id"])
        elif kind.endswith("_call"):
            calls.all.append(_hosted_call(kind, item))
    return output


class ResponsesFormat(ReplyFormat):
    """Reads a response, with any results of function calls among its `output` items."""

    def read(self, reply: Any) -> Transcript:
        calls = CallLog()
        output = note_items(output_items(reply), calls)
        return Transcript(output, calls.all, optional_text(reply.get("model"), "`model`"), usage_of(reply.get("usage")))
