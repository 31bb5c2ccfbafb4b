"""The `upsonic` format: a task of an Upsonic agent."""

from typing import Any

from evald.errors import NoVerdict
from evald.formats.base import ReplyFormat
from evald.formats.shapes import WrongShape, as_text, mapping, mappings, optional_text, tool_call, usage_of
from evald.records.transcript import CallStatus, ToolCall, Transcript
from evald.redact import one_line, preview

NEVER_RAN = ("Tool call limit of", "Error executing tool: Tool '")


def _call(item: dict[str, Any]) -> ToolCall:
    # Upsonic marks no errors. It wraps what a tool returned as {"func": ...}, and gives a failure as bare text.
    result = item.get("tool_result")
    status: CallStatus = "error"
    if isinstance(result, dict) and ("func" in result or "func_cache" in result):
        result = result.get("func", result.get("func_cache"))
        mcp_failure = isinstance(result, dict) and result.get("success") is False and "error" in result
        status = "error" if mcp_failure else "ok"
    elif result is None or (isinstance(result, str) and result.startswith(NEVER_RAN)):
        status = "requested"
    return tool_call(item.get("tool_name"), item.get("params") or {}, status, result=result)


class UpsonicFormat(ReplyFormat):
    """Reads a task's `response`, `tool_calls` and `status`."""

    def read_partial(self, reply: Any) -> Transcript:
        task = mapping(reply, "the reply")
        calls = task.get("tool_calls")
        return Transcript(
            as_text(task.get("response")),
            None if calls is None else [_call(item) for item in mappings(calls, "`tool_calls`")],
            optional_text(task.get("model"), "`model`"),
            usage_of(task.get("usage")),
        )

    def read(self, reply: Any) -> Transcript:
        if "response" not in mapping(reply, "the reply"):
            raise WrongShape(f"`response` is missing; the keys are {preview(list(reply), 120)}")
        transcript = self.read_partial(reply)
        status = one_line(as_text(reply.get("status")), 40).lower()
        if status == "paused":
            waiting = one_line(as_text(reply.get("waiting"))) or "a tool"
            raise NoVerdict(f"the run is paused: {waiting} is waiting for a person")
        if status != "completed":
            raise NoVerdict(f"the run did not complete: its status is {status or 'missing'}")
        return transcript
