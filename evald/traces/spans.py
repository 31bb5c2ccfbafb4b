"""The little that evald keeps of a span."""

from dataclasses import dataclass

from evald.records.transcript import ToolCall
from evald.traces.model_spans import ModelCall, model_call_in
from evald.traces.otlp import RawSpan
from evald.traces.tool_spans import call_in, is_interrupted, json_object

# Of a request that may carry the trace's context to another service.
REQUEST_KEYS = ("http.request.method", "http.method", "rpc.system", "rpc.system.name", "mcp.method.name")


@dataclass(frozen=True, slots=True, kw_only=True)
class Span:
    """A span's place in its trace, and what it says of the agent. Prompts, which are most of a span, are dropped."""

    id: str
    parent_id: str
    scope: str
    start: int
    end: int
    call: ToolCall | None = None
    model_call: ModelCall | None = None
    is_agent: bool = False
    # An agent in another process, whose spans come from another exporter.
    is_remote_agent: bool = False
    calls_service: bool = False
    # Its work stopped to wait for a person's approval.
    is_paused: bool = False
    # It ended with a result of its own, which the model may have given as a call of a tool that doesn't exist.
    has_final_result: bool = False


def read_span(raw: RawSpan) -> Span:
    """What a span says of the agent."""
    call = call_in(raw)
    model_call = None if call else model_call_in(raw)
    invokes_agent = raw.text("gen_ai.operation.name") == "invoke_agent"
    # pydantic-ai records the result of a run, which may be the calls that it has put off.
    final_result = raw.first("final_result")
    deferred = json_object(final_result) or {}
    is_deferred = "approvals" in deferred and "calls" in deferred
    # LangChain puts it in the state.
    has_structured_response = '"structured_response": {' in (raw.text("output.value") or "")
    return Span(
        id=raw.id,
        parent_id=raw.parent_id,
        scope=raw.scope,
        start=raw.start,
        end=raw.end,
        call=call,
        model_call=model_call,
        is_agent=invokes_agent or raw.text("openinference.span.kind") == "AGENT",
        is_remote_agent=invokes_agent and raw.is_client,
        calls_service=raw.is_client and not model_call and raw.first(*REQUEST_KEYS) is not None,
        is_paused=is_interrupted(raw) or (is_deferred and bool(deferred["approvals"])),
        has_final_result=has_structured_response or (final_result is not None and not is_deferred),
    )
