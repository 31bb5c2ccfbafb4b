"""A run of an Agno agent or team, as AgentOS returns it and `RunOutput.to_dict()` writes it."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from evald.errors import NoVerdict, Transient
from evald.formats.base import StepFormat
from evald.formats.calls import arguments_in, marked_status, tool_call, tool_result
from evald.formats.endings import failure_steps, stop_steps
from evald.formats.openai_chat import requested_calls
from evald.formats.pairing import CallLog
from evald.formats.parts import content_steps, thought_steps
from evald.formats.shapes import WrongShape, as_text, mappings, optional_mapping, optional_text, required, text
from evald.formats.steps import Answer, End, Failure, HiddenCalls, ModelMessage, Step, Text, Totals
from evald.formats.usage import believable, token_count, usage_of
from evald.records.transcript import CallStatus, ToolCall, Usage, total_usage
from evald.redact import one_line, preview

WAITS_FOR_A_PERSON = ("requires_confirmation", "requires_user_input", "external_execution_required")
GUARDRAIL_ERRORS = ("input_check_error", "output_check_error")
# Agno passes on each provider's own counts. These leave cached tokens out of the input,
CACHE_IS_APART = ("anthropic", "claude", "bedrock", "vertexai", "azurefoundry")
# and these leave reasoning out of the output.
REASONING_IS_APART = ("google", "gemini")


def _name(run: dict[str, Any]) -> str:
    return str(run.get("agent_id") or run.get("team_id") or run.get("agent_name") or run.get("team_name") or "member")


def _members(run: dict[str, Any]) -> list[dict[str, Any]]:
    return mappings(run.get("member_responses"), "`member_responses`")


def _with_members(run: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield run
    for member in _members(run):
        yield from _with_members(member)


def _new_messages(run: dict[str, Any]) -> list[dict[str, Any]]:
    return [message for message in mappings(run.get("messages"), "`messages`") if not message.get("from_history")]


def _execution(tool: dict[str, Any]) -> ToolCall:
    name = tool.get("tool_name")
    result = tool.get("result")
    # Agno gives the failure of an MCP tool as an ordinary result.
    mcp_failures = ("Error from MCP tool '", f"MCP tool '{name}' failed: ")
    status: CallStatus = marked_status(tool) or "ok"
    if tool.get("confirmed") is False:
        status = "refused"
    elif isinstance(result, str) and result.startswith(mcp_failures):
        status = "error"
    elif status == "ok" and any(tool.get(flag) for flag in WAITS_FOR_A_PERSON):
        status = "paused"
    return tool_call(name, arguments_in(tool), status, id=tool.get("tool_call_id"), result=result)


def _own_steps(run: dict[str, Any]) -> Iterator[Step]:
    """`tools` holds the executions. A call that hit a limit or named no known tool is in `messages` alone."""
    requests = CallLog()
    # What the model said with its calls, by the place of the first. Its last words are the run's `content`.
    said: dict[int, list[Step]] = {}
    for message in _new_messages(run):
        if message.get("role") == "tool":
            requests.answer(tool_result(message, message.get("tool_call_id"), message.get("content")))
        elif calls := list(requested_calls(message)):
            said[len(requests.all)] = [ModelMessage(), *content_steps(message.get("content"))]
            requests.start_message()
            for call in calls:
                requests.add(call)
    executions = dict(enumerate(map(_execution, mappings(run.get("tools"), "`tools`"))))
    unmatched: dict[tuple[str | None, str], deque[int]] = {}
    for index, execution in executions.items():
        unmatched.setdefault((execution.id, execution.name), deque()).append(index)
    for place, request in enumerate(requests.all):
        yield from said.get(place, ())
        if indexes := unmatched.get((request.id, request.name)):
            execution = executions.pop(indexes.popleft())
            has_failed = execution.status == "ok" and request.status == "error" and isinstance(request.arguments, dict)
            yield replace(execution, status="error") if has_failed else execution
        else:
            yield replace(request, status="requested")
    yield from executions.values()


def _run_steps(run: dict[str, Any], path: str | None) -> Iterator[Step]:
    """A member's calls follow the delegation that caused them, so that the order is the order in time."""
    members = list(_members(run))

    def of_member(member: dict[str, Any]) -> Iterator[Step]:
        steps = _run_steps(member, f"{path}/{_name(member)}" if path else _name(member))
        # A member speaks to its leader, and not to the user.
        return (step for step in steps if not isinstance(step, Text))

    for step in _own_steps(run):
        if not isinstance(step, ToolCall):
            yield step
            continue
        yield replace(step, member=path)
        if step.status != "ok" or step.name not in ("delegate_task_to_member", "delegate_task_to_members"):
            continue
        if not _members(run) and not as_text(step.result).startswith("Member with ID"):
            yield HiddenCalls("the team delegated a task, and its run has no `member_responses`")
        elif step.name == "delegate_task_to_members":
            while members:
                yield from of_member(members.pop(0))
        elif members:
            names = [_name(member) for member in members]
            asked = step.arguments.get("member_id")
            index = names.index(asked) if asked in names else 0
            yield from of_member(members.pop(index))
    for member in members:
        yield from of_member(member)


def _own_usage(run: dict[str, Any]) -> Usage | None:
    metrics = optional_mapping(run.get("metrics"), "`metrics`")
    input_tokens = token_count(metrics, "input_tokens")
    output_tokens = token_count(metrics, "output_tokens")
    details = optional_mapping(metrics.get("details"), "`details`")
    models = [model for each in details.values() for model in mappings(each, "`details`")]
    for model in models or [metrics | {"provider": run.get("model_provider")}]:
        provider = str(model.get("provider")).lower()
        cached = token_count(model, "cache_read_tokens") + token_count(model, "cache_write_tokens")
        if cached > token_count(model, "input_tokens") or any(word in provider for word in CACHE_IS_APART):
            input_tokens += cached
        if any(word in provider for word in REASONING_IS_APART):
            output_tokens += token_count(model, "reasoning_tokens")
    output_tokens = max(output_tokens, token_count(metrics, "total_tokens") - input_tokens)
    # Other messages in the assistant's role are examples from the prompt.
    replies = [message for message in _new_messages(run) if message.get("role") == "assistant"]
    model_calls = [message for message in replies[:-1] if message.get("tool_calls")] + replies[-1:]
    is_counted = [usage_of(message.get("metrics")) is not None for message in model_calls]
    return believable(Usage(input_tokens, output_tokens, is_partial=any(is_counted) and not all(is_counted)))


def _is_guardrail_error(run: dict[str, Any]) -> bool:
    """A guardrail's status is ERROR, like an outage's. Only the event of a streamed run tells them apart."""
    return any(event.get("error_type") in GUARDRAIL_ERRORS for event in mappings(run.get("events"), "`events`"))


def _status_steps(run: dict[str, Any], calls: list[ToolCall]) -> Iterator[Step]:
    pause = None
    for part in _with_members(run):
        who = "the run" if part is run else f"team member {one_line(_name(part), 80)}"
        status = text(required(part, "status"), "`status`").upper()
        if status == "ERROR" and part is run and _is_guardrail_error(run):
            yield End("blocked", f"a guardrail blocked the run: {one_line(as_text(run.get('content')))}", is_error=True)
        elif status == "ERROR":
            yield Failure(Transient(f"{who} ended with an error: {one_line(as_text(part.get('content')))}"))
        elif status == "PAUSED":
            waiting = ", ".join(call.name for call in calls if call.status == "paused")
            pause = pause or f"{who} is paused: {one_line(waiting) or 'a tool'} is waiting for a person"
        elif status != "COMPLETED":
            yield Failure(NoVerdict(f"{who} did not complete: its status is {one_line(status, 40)}"))
    if pause:
        yield End("paused", pause, is_error=True)


class AgnoFormat(StepFormat):
    """Reads the run of an agent or a team, with its members' calls at any depth."""

    def steps(self, reply: dict[str, Any]) -> Iterator[Step]:
        if not any(key in reply for key in ("run_id", "agent_id", "team_id")):
            raise WrongShape(f"`run_id` is missing; the keys are {preview(list(reply), 120)}")
        calls = []
        for step in _run_steps(reply, None):
            yield step
            if isinstance(step, ToolCall):
                calls.append(step)
        if reply.get("step_results") or reply.get("step_executor_runs"):
            yield HiddenCalls("the calls of a workflow's steps aren't read", is_by_design=True)
        yield from thought_steps(reply)
        yield Answer(as_text(reply.get("content")))
        # A team's metrics cover its leader alone.
        usage = total_usage([_own_usage(part) for part in _with_members(reply)])
        yield Totals(optional_text(reply.get("model"), "`model`"), usage)
        yield from _status_steps(reply, calls)
        yield from stop_steps(reply)
        yield from failure_steps(reply | {"status": None})
