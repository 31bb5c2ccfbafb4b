"""The `responses` format: OpenAI's Responses API."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from evald.errors import NoVerdict
from evald.formats.base import StepFormat
from evald.formats.calls import arguments_in, marked_status, requested_call, tool_call, tool_result
from evald.formats.endings import reported_failure, stop_steps
from evald.formats.events import StreamReader
from evald.formats.history import without_history
from evald.formats.openai_chat import SERVICES_OWN_CALLS
from evald.formats.parts import content_steps, part_steps, unread_calls
from evald.formats.response_events import ResponseEvents
from evald.formats.run_errors import provider_failure, provider_fault
from evald.formats.shapes import as_text, content_text, mappings, optional_mapping, optional_text, required, text
from evald.formats.steps import End, Failure, HiddenCalls, ModelMessage, Step, Stop, Text, Tokens, Totals, UserMessage
from evald.formats.usage import usage_of
from evald.records.transcript import PendingTurn, ToolCall
from evald.redact import one_line, preview
from evald.transport.streams import EventStream

# What names the work of a hosted tool, and what holds its result.
HOSTED_ARGUMENTS = ("queries", "code", "operation")
HOSTED_RESULTS = ("output", "outputs", "results")
# The tools that the service runs between two responses, and their calls.
CLIENT_TOOLS = ("function", "custom")
CLIENT_CALLS = ("function_call", "custom_tool_call")


def _hosted_call(kind: str, item: dict[str, Any]) -> ToolCall:
    status = marked_status(item) or ("requested" if item.get("output") is None else "ok")
    result = item.get("error") or next((item[key] for key in HOSTED_RESULTS if item.get(key) is not None), None)
    if kind == "mcp_call":
        return tool_call(item.get("name"), arguments_in(item), status, id=item.get("id"), result=result)
    arguments = optional_mapping(item.get("action"), "`action`") | {k: item[k] for k in HOSTED_ARGUMENTS if k in item}
    name = kind.removesuffix("_call")
    if item.get("call_id"):
        # Its result is another item (shell, computer), and its `status` describes the request.
        return requested_call(item, name, arguments or arguments_in(item), item["call_id"])
    return tool_call(name, arguments or arguments_in(item), status, id=item.get("id"), result=result)


def _a_command_failed(kind: str, output: Any) -> bool:
    if kind != "shell_call_output" or not isinstance(output, list):
        return False
    outcomes = [optional_mapping(each.get("outcome"), "`outcome`") for each in mappings(output, "a shell's `output`")]
    return any(outcome.get("type") == "timeout" or outcome.get("exit_code") for outcome in outcomes)


def _message_steps(item: dict[str, Any]) -> Iterator[Step]:
    role = item.get("role", "assistant")
    if role == "user":
        yield UserMessage(content_text(item.get("content")))
    elif role == "assistant":
        yield ModelMessage()
        if item.get("status") not in (None, "completed"):
            yield Stop(as_text(item["status"]), "status")
        yield from unread_calls(item)
        is_commentary = item.get("phase") == "commentary"
        for step in content_steps(item.get("content")):
            yield replace(step, is_commentary=True) if is_commentary and isinstance(step, Text) else step
    elif role not in ("system", "developer"):
        yield HiddenCalls(f"the reply has a message of the unknown role {preview(role)}")


def item_steps(item: dict[str, Any]) -> Iterator[Step]:
    """Read one item of a response's `output`."""
    kind = text(item.get("type", "message" if "role" in item else None), "an item's `type`")
    if kind == "message":
        yield from _message_steps(item)
    elif kind.endswith("_call_output"):
        output = item.get("output")
        yield tool_result(
            item, item.get("call_id") or item.get("id"), output, has_failed=_a_command_failed(kind, output)
        )
    elif kind == "tool_search_output":
        if item.get("call_id"):
            yield tool_result(item, item["call_id"], item.get("tools"))
    elif kind == "function_call":
        yield requested_call(item, item.get("name"), arguments_in(item), item.get("call_id"))
    elif kind == "custom_tool_call":
        yield requested_call(item, item.get("name"), {"input": item.get("input")}, item.get("call_id"))
    elif kind == "mcp_approval_request":
        yield tool_call(item.get("name"), arguments_in(item), "paused", id=item.get("id"))
    elif kind.endswith("_call"):
        yield _hosted_call(kind, item)
    else:
        yield from part_steps(item)


def _status_steps(reply: dict[str, Any]) -> Iterator[Step]:
    if failure := reported_failure(reply):
        yield Failure(provider_fault(f"the response failed: {failure}"))
    elif reply.get("status") not in (None, "completed") or reply.get("incomplete_details"):
        details = reply.get("incomplete_details")
        reason = f"the response's status is {preview(reply.get('status'))} {one_line(as_text(details))}".rstrip()
        if isinstance(details, dict) and details.get("reason") == "content_filter":
            yield End("blocked", reason, is_error=True)
        elif reply.get("status") != "completed" or (isinstance(details, dict) and details.get("reason")):
            yield Failure(NoVerdict(reason))


def response_steps(reply: dict[str, Any]) -> Iterator[Step]:
    """The steps of one response, apart from its usage."""
    statuses = list(_status_steps(reply))
    yield from (step for step in statuses if isinstance(step, Failure))
    items = mappings(required(reply, "output"), "`output`")
    # A call that the service approved is followed by the call itself.
    approved = {as_text(item.get("approval_request_id")) for item in items if item.get("type") == "mcp_call"} - {""}
    for item in items:
        if not (item.get("type") == "mcp_approval_request" and as_text(item.get("id")) in approved):
            # A block leaves its message incomplete.
            yield from (step for step in item_steps(item) if not (statuses and isinstance(step, Stop)))
    yield from stop_steps(reply)
    yield from (step for step in statuses if isinstance(step, End))


def _may_follow_calls(reply: dict[str, Any]) -> bool:
    """Whether this may be the last response of a tool loop, which doesn't have the calls of those before it."""
    offers_tools = any(tool.get("type") in CLIENT_TOOLS for tool in mappings(reply.get("tools"), "`tools`"))
    return offers_tools and not any(item.get("type") in CLIENT_CALLS for item in reply["output"])


class ResponsesFormat(StepFormat):
    """Reads a response or its stream, with any results of function calls among its `output` items."""

    blind_spots = (SERVICES_OWN_CALLS,)

    def steps(self, reply: dict[str, Any]) -> Iterator[Step]:
        yield from response_steps(reply)
        if _may_follow_calls(reply):
            yield HiddenCalls("the reply has only the last response of a model with tools", is_by_design=True)
        yield from unread_calls(reply)
        yield Totals(optional_text(reply.get("model"), "`model`"), usage_of(reply.get("usage")))

    def stream_steps(self, stream: EventStream, turn: PendingTurn | None) -> Iterator[Step]:
        events = ResponseEvents()
        reader = StreamReader(stream, provider_failure)
        reader.read(events.take)
        yield from reader.verdict_steps(missing=None if events.is_closed else "`response.completed`")
        yield from self.steps(events.response())
        yield from map(Tokens, events.usages)

    def own_steps(self, steps: Sequence[Step], turn: PendingTurn) -> Sequence[Step]:
        return without_history(steps, turn)
