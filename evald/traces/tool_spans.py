"""Reads the span of a tool's execution."""

from typing import Any

from evald.formats.calls import is_failed_mcp_result
from evald.formats.shapes import json_in
from evald.records.transcript import CallStatus, ToolCall
from evald.traces.otlp import STATUS_OK, RawSpan

# In each: the GenAI conventions, OpenInference, and then older or private names of the same thing.
NAME_KEYS = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
ID_KEYS = ("gen_ai.tool.call.id", "tool.id", "tool_call.id", "ai.toolCall.id")
ARGUMENT_KEYS = ("gen_ai.tool.call.arguments", "input.value", "tool_arguments", "ai.toolCall.args")
RESULT_KEYS = (
    *("gen_ai.tool.call.result", "output.value", "tool_response", "ai.toolCall.result"),
    "traceloop.entity.output",
)
# What an instrumentation writes in place of content that it is told to leave out.
LEFT_OUT = ("__REDACTED__", "<not specified>")
# Google ADK adds this span to those of calls that ran side by side.
MERGED_TOOLS = "(merged tools)"
AGNO_MCP_FAILURE = "Error from MCP tool '"
# LangGraph raises these to pause, and to move to another node.
INTERRUPTS = ("GraphInterrupt", "NodeInterrupt")
JUMPS = ("ParentCommand", "Command")


def _is_tool(span: RawSpan) -> bool:
    if operation := span.text("gen_ai.operation.name"):
        if operation == "execute_tool":
            return True
    elif span.first("gen_ai.tool.name", "ai.toolCall.name"):
        return True
    kind = (span.text("openinference.span.kind", "traceloop.span.kind") or "").upper()
    # LangChain's instrumentation takes everything with "agent" in its name for an agent, a tool too.
    return kind == "TOOL" or (kind in ("AGENT", "") and span.first("tool.name") is not None)


def _exception_types(span: RawSpan) -> set[str]:
    return {str(each.get("exception.type")).rpartition(".")[2] for each in span.exceptions}


def is_interrupted(span: RawSpan) -> bool:
    """Whether the span's work stopped to wait for a person."""
    is_deferred = span.text("pydantic_ai.tool.deferral.name") == "ApprovalRequired"
    return is_deferred or not _exception_types(span).isdisjoint(INTERRUPTS)


def json_object(value: Any) -> dict[str, Any] | None:
    """The object that an attribute holds, as such or as JSON text."""
    parsed = json_in(value) if isinstance(value, str) else value
    return parsed if isinstance(parsed, dict) else None


def _recorded(value: Any) -> Any:
    return None if value in LEFT_OUT else value


def _from_adk(span: RawSpan, key: str) -> Any:
    value = span.first(f"gcp.vertex.agent.{key}")
    return None if value == "{}" else value  # It also stands for content that is left out.


def _tool_message(result: Any) -> dict[str, Any]:
    """LangChain's message around a result, if there is one."""
    outer = json_object(result) or {}
    message = json_object(outer.get("data") or outer.get("kwargs")) or outer
    return message if "tool_call_id" in message and "content" in message else {}


def _status(span: RawSpan, result: Any, message: dict[str, Any]) -> CallStatus:
    if is_interrupted(span):
        return "paused"
    if span.first("pydantic_ai.tool.deferral.name"):
        return "requested"
    # Recording an exception doesn't set a span's status, and not everyone does both.
    has_raised = span.status not in STATUS_OK and bool(_exception_types(span).difference(JUMPS))
    has_failed_over_mcp = is_failed_mcp_result(result) or str(result).startswith(AGNO_MCP_FAILURE)
    return "error" if span.error or has_raised or has_failed_over_mcp or message.get("status") == "error" else "ok"


def agent_of(span: RawSpan) -> str | None:
    """The name of the agent that the span works for, if it says."""
    name = span.first("gen_ai.agent.name") or (json_object(span.first("metadata")) or {}).get("lc_agent_name")
    return str(name) if name else None


def call_in(span: RawSpan) -> ToolCall | None:
    """The call, if it is a tool's span. Its arguments and its result are None if they weren't recorded."""
    if not _is_tool(span):
        return None
    name = span.text(*NAME_KEYS) or span.name.removeprefix("execute_tool ")
    if name == MERGED_TOOLS:
        return None
    arguments = _recorded(span.first(*ARGUMENT_KEYS))
    if arguments is None:
        arguments = _from_adk(span, "tool_call_args")
    result = _recorded(next((span.attributes[key] for key in RESULT_KEYS if key in span.attributes), None))
    if result is None:
        result = _from_adk(span, "tool_response")
    message = _tool_message(result)
    result = message.get("content", result)
    call_id = _recorded(span.first(*ID_KEYS)) or message.get("tool_call_id")
    parsed = json_object(arguments)
    return ToolCall(
        name,
        arguments if parsed is None else parsed,
        _status(span, result, message),
        span.error if result is None else result,
        member=agent_of(span),
        id=str(call_id) if call_id else None,
    )
