"""The `upsonic` format: a task of an Upsonic agent."""

from collections.abc import Iterator
from typing import Any

from evald.errors import NoVerdict
from evald.formats.base import StepFormat
from evald.formats.calls import arguments_in, marked_status, tool_call
from evald.formats.endings import failure_steps, stop_steps
from evald.formats.native import in_order, interim_texts_in
from evald.formats.parts import thought_steps
from evald.formats.shapes import WrongShape, as_text, mappings, optional_text
from evald.formats.steps import Answer, End, Failure, HiddenCalls, Step, Totals
from evald.formats.usage import usage_of
from evald.records.transcript import CallStatus, ToolCall
from evald.redact import one_line, preview

NEVER_RAN = ("Tool call limit of", "Error executing tool: Tool '")


def _call(item: dict[str, Any]) -> ToolCall:
    # Upsonic marks no errors. It wraps what a tool returned as {"func": ...}, and gives a failure as bare text.
    result = item.get("tool_result")
    status: CallStatus = "error"
    if isinstance(result, dict) and ("func" in result or "func_cache" in result):
        result = result.get("func", result.get("func_cache"))
        mcp_failure = isinstance(result, dict) and result.get("success") is False and "error" in result
        status = "error" if mcp_failure else marked_status(item) or "ok"
    elif result is None or (isinstance(result, str) and result.startswith(NEVER_RAN)):
        status = "requested"
    return tool_call(item.get("tool_name"), arguments_in(item), status, result=result)


def _status_steps(task: dict[str, Any]) -> Iterator[Step]:
    status = one_line(as_text(task.get("status")), 40).lower()
    if status == "paused":
        items = mappings(task.get("waiting_calls"), "`waiting_calls`")
        waiting = tuple(tool_call(item.get("tool_name"), arguments_in(item), "paused") for item in items)
        names = one_line(", ".join(call.name for call in waiting) or as_text(task.get("waiting"))) or "a tool"
        reason = f"the run is paused: {names} is waiting for a person"
        yield End("paused", reason, waiting=waiting or None, is_error=True)
    elif status == "blocked":
        yield End("blocked", f"a policy blocked the run: {one_line(as_text(task['response']))}", is_error=True)
    elif status != "completed":
        yield Failure(NoVerdict(f"the run did not complete: its status is {status or 'missing'}"))


class UpsonicFormat(StepFormat):
    """Reads a task's `response`, `tool_calls` and `status`."""

    def steps(self, reply: dict[str, Any]) -> Iterator[Step]:
        if "response" not in reply:
            raise WrongShape(f"`response` is missing; the keys are {preview(list(reply), 120)}")
        calls = [_call(item) for item in mappings(reply.get("tool_calls"), "`tool_calls`")]
        yield from in_order(calls, interim_texts_in(reply))
        if reply.get("tool_calls") is None:
            yield HiddenCalls("the reply has no `tool_calls`", is_by_design=True)
        yield from thought_steps(reply)
        yield Answer(as_text(reply["response"]))
        yield Totals(optional_text(reply.get("model"), "`model`"), usage_of(reply.get("usage")))
        yield from _status_steps(reply)
        yield from stop_steps(reply)
        yield from failure_steps(reply)
