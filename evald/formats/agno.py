"""A run of an Agno agent or team, as AgentOS returns it and `RunOutput.to_dict()` writes it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from evald.errors import NoVerdict, Transient
from evald.formats.base import ReplyFormat
from evald.formats.openai_chat import note_requests
from evald.formats.shapes import (
    CallLog,
    WrongShape,
    as_text,
    mapping,
    mappings,
    optional_text,
    required,
    text,
    tool_call,
    usage_of,
)
from evald.records.transcript import CallStatus, ToolCall, Transcript, total_usage
from evald.redact import one_line, preview

WAITS_FOR_A_PERSON = ("requires_confirmation", "requires_user_input", "external_execution_required")


def _name(run: dict[str, Any]) -> str:
    return str(run.get("agent_id") or run.get("team_id") or run.get("agent_name") or run.get("team_name") or "member")


def _members(run: dict[str, Any]) -> list[dict[str, Any]]:
    return mappings(run.get("member_responses"), "`member_responses`")


def _with_members(run: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield run
    for member in _members(run):
        yield from _with_members(member)


def _execution(tool: dict[str, Any]) -> ToolCall:
    status: CallStatus = "ok"
    if tool.get("confirmed") is False:
        status = "refused"
    elif tool.get("tool_call_error"):
        status = "error"
    elif any(tool.get(flag) for flag in WAITS_FOR_A_PERSON):
        status = "paused"
    arguments = tool.get("tool_args") or {}
    return tool_call(tool.get("tool_name"), arguments, status, id=tool.get("tool_call_id"), result=tool.get("result"))


def _own_calls(run: dict[str, Any]) -> list[ToolCall]:
    """`tools` holds the executions. A call that hit a limit or named no known tool is in `messages` alone."""
    requests = CallLog()
    for message in mappings(run.get("messages"), "`messages`"):
        if not message.get("from_history"):
            note_requests(message, requests)
            requests.answer(message.get("tool_call_id"), message.get("content"))
    executions = [_execution(tool) for tool in mappings(run.get("tools"), "`tools`")]
    unmatched: dict[tuple[str | None, str], list[int]] = {}
    for index, execution in enumerate(executions):
        unmatched.setdefault((execution.id, execution.name), []).append(index)
    calls = []
    for request in requests.all:
        if indexes := unmatched.get((request.id, request.name)):
            calls.append(executions[indexes.pop(0)])
        else:
            calls.append(replace(request, status="requested"))
    never_requested = sorted(index for indexes in unmatched.values() for index in indexes)
    return calls + [executions[index] for index in never_requested]


def _calls(run: dict[str, Any], path: str | None) -> Iterator[ToolCall]:
    """A member's calls follow the delegation that caused them, so that the order is the order in time."""
    members = list(_members(run))

    def of_member(member: dict[str, Any]) -> Iterator[ToolCall]:
        return _calls(member, f"{path}/{_name(member)}" if path else _name(member))

    for call in _own_calls(run):
        yield replace(call, member=path)
        if call.status == "ok" and call.name == "delegate_task_to_members":
            while members:
                yield from of_member(members.pop(0))
        elif call.status == "ok" and call.name == "delegate_task_to_member" and members:
            names = [_name(member) for member in members]
            asked = call.arguments.get("member_id")
            index = names.index(asked) if asked in names else 0
            yield from of_member(members.pop(index))
    for member in members:
        yield from of_member(member)


class AgnoFormat(ReplyFormat):
    """Reads the run of an agent or a team, with its members' calls at any depth."""

    def read_partial(self, reply: Any) -> Transcript:
        run = mapping(reply, "the reply")
        # A team's metrics cover its leader alone.
        usage = total_usage([usage_of(part.get("metrics")) for part in _with_members(run)])
        model = optional_text(run.get("model"), "`model`")
        return Transcript(as_text(run.get("content")), list(_calls(run, None)), model, usage)

    def read(self, reply: Any) -> Transcript:
        if not any(key in mapping(reply, "the reply") for key in ("run_id", "agent_id", "team_id")):
            raise WrongShape(f"`run_id` is missing; the keys are {preview(list(reply), 120)}")
        transcript = self.read_partial(reply)
        for part in _with_members(reply):
            who = "the run" if part is reply else f"team member {one_line(_name(part), 80)}"
            status = text(required(part, "status"), "`status`").upper()
            if status == "ERROR":
                raise Transient(f"{who} ended with an error: {one_line(as_text(part.get('content')))}")
            if status == "PAUSED":
                waiting = ", ".join(call.name for call in transcript.tool_calls or () if call.status == "paused")
                raise NoVerdict(f"{who} is paused: {one_line(waiting) or 'a tool'} is waiting for a person")
            if status != "COMPLETED":
                raise NoVerdict(f"{who} did not complete: its status is {one_line(status, 40)}")
        return transcript
