"""Reads what a model of the OpenAI Agents SDK put out, and the items of a finished run, into a recording."""

from __future__ import annotations

import re
from typing import Any

from ..plain import to_plain
from .recording import Call, Recording

# The SDK runs these. The provider runs any other item whose type ends in `_call`.
LOCAL_CALLS = (
    "function_call",
    "custom_tool_call",
    "computer_call",
    "shell_call",
    "local_shell_call",
    "apply_patch_call",
)
ITEMS_WITHOUT_CALLS = ("message", "reasoning", "compaction", "mcp_list_tools", "mcp_approval_response")
# What the SDK tells the model of a tool that raised or timed out, unless the user rewords it.
FAILURE_TEXT = re.compile(r"An error occurred while (running the tool|parsing tool arg)|Tool '.+' timed out after ")
UNSEEN_AGENT = "{name} runs an agent whose calls the result doesn't show; give evald the agent, and not its result"


def is_failure_text(output: Any) -> bool:
    """Whether a tool's output is the SDK's own notice of a failure."""
    return isinstance(output, str) and FAILURE_TEXT.match(output) is not None


def call_id(item: dict[str, Any]) -> Any:
    """What links a call to its output."""
    return item.get("call_id") or item.get("id")


def _is_call(item: dict[str, Any]) -> bool:
    return str(item.get("type")).endswith("_call") or item.get("type") == "mcp_approval_request"


def _name(item: dict[str, Any]) -> str:
    return str(item.get("name") or item["type"].removesuffix("_call"))


def _arguments(item: dict[str, Any]) -> Any:
    if "arguments" in item:
        return item["arguments"]
    details = item.get("action") or item.get("operation")
    return details or {key: item[key] for key in ("input", "queries", "code", "actions") if item.get(key)}


def _text(item: dict[str, Any]) -> str:
    parts = [*(item.get("summary") or ()), *(item.get("content") or ())]
    return "".join(part.get("text") or "" for part in parts)


def _has_failed(item: dict[str, Any]) -> bool:
    """Whether a hosted call, or the output of a shell or a patch, has a mark of failure."""
    commands = item["output"] if item.get("type") == "shell_call_output" else ()
    outcomes = [command.get("outcome") or {} for command in commands]
    has_bad_exit = any(outcome.get("type") == "timeout" or outcome.get("exit_code") for outcome in outcomes)
    return bool(item.get("error")) or item.get("status") not in (None, "completed") or has_bad_exit


def _request(item: dict[str, Any], recording: Recording, caller: Call | None, member: str | None) -> Call:
    call = recording.request((caller, call_id(item)), _name(item), _arguments(item), member, caller)
    if item["type"] == "mcp_approval_request":
        recording.finish(call, "paused")
    elif item["type"] not in LOCAL_CALLS:
        result = item.get("error") or item.get("output") or item.get("results") or item.get("outputs")
        recording.finish(call, "error" if _has_failed(item) else "ok", result)
    return call


def _as_items(message: dict[str, Any]) -> list[dict[str, Any]]:
    """A message of Chat Completions as items of Responses, which a streamed one already is."""
    if "output" in message:
        return list(message["output"])
    content = message.get("content")
    thought = message.get("reasoning_content") or message.get("reasoning")
    items: list[dict[str, Any]] = [
        {"type": "reasoning", "content": [{"text": thought if isinstance(thought, str) else ""}]},
        {"type": "message", "content": [{"text": content if isinstance(content, str) else ""}]},
    ]
    for call in message.get("tool_calls") or ():
        items.append({**(call.get("function") or call["custom"]), "type": "function_call", "call_id": call["id"]})
    return items


def read_output(messages: Any, recording: Recording, caller: Call | None, member: str | None) -> list[Call]:
    """Note what a model put out, and return the calls that it asked for. `caller` is the tool that runs its agent."""
    items = [item for message in to_plain(messages) for item in _as_items(message)]
    is_interim = caller is None and recording.is_target("agents") and any(each["type"] in LOCAL_CALLS for each in items)
    calls = []
    for item in items:
        if _is_call(item):
            calls.append(_request(item, recording, caller, member))
        elif item["type"] == "reasoning":
            recording.think(_text(item))
        elif item["type"] == "message" and is_interim:
            recording.show(_text(item), _text(item))
        elif item["type"].endswith("_output"):
            if call := recording.find((caller, call_id(item))):
                recording.finish(call, "error" if _has_failed(item) else "ok", item.get("output"))
        elif item["type"] not in ITEMS_WITHOUT_CALLS:
            recording.hide(f"the model's response has an item of the unknown type `{item['type']}`")
    return calls


class RunItems:
    """Adds the items of a finished run to what the hooks saw of it, which may be nothing."""

    def __init__(self, result: Any, recording: Recording) -> None:
        self._result = result
        self._recording = recording
        self._was_watched = "agents" in recording.runs
        self._unclaimed = [call for call in recording.calls if call.caller is None]
        self._calls: dict[Any, Call] = {}
        self._calls_so_far = 0
        verdicts = [each.output.behavior for each in getattr(result, "tool_input_guardrail_results", ())]
        self._refusals = [verdict["message"] for verdict in verdicts if verdict["type"] == "reject_content"]

    def _call_for(self, item: dict[str, Any], agent_name: str) -> Call:
        key = (None, call_id(item))
        alike = [call for call in self._unclaimed if call.name == _name(item)]
        # Without tracing, a span has no call id.
        call = next((each for each in alike if each.key == key), None)
        call = call or next((each for each in alike if each.key is None), None)
        if call is None:
            return _request(item, self._recording, None, self._recording.member(agent_name, None))
        self._unclaimed.remove(call)
        if call.arguments is None:
            call.arguments = _arguments(item)
        return call

    def _read_call(self, run_item: Any, item: dict[str, Any]) -> None:
        call = self._calls[call_id(item)] = self._call_for(item, run_item.agent.name)
        self._calls_so_far = call.number + 1
        origin = getattr(run_item, "tool_origin", None)
        if origin and origin.type == "agent_as_tool" and not self._was_watched:
            self._recording.hide(UNSEEN_AGENT.format(name=call.name))

    def _read_result(self, run_item: Any, item: dict[str, Any]) -> None:
        call = self._calls.get(call_id(item))
        if call is None:
            return
        output = getattr(run_item, "output", item.get("output"))
        is_tool = run_item.type == "tool_call_output_item" and item["type"] == "function_call_output"
        if is_failure_text(output) or _has_failed(item):
            status = "error"
        elif call.status == "refused" or (isinstance(output, str) and output in self._refusals):
            status = "refused"
        elif is_tool and self._was_watched and not call.has_begun:
            status = "error"  # The SDK answered for it, as for a tool that doesn't exist.
        else:
            status = "ok"
        self._recording.finish(call, status, output)

    def _read_pause(self, approval: Any) -> None:
        item = to_plain(approval.raw_item)
        name = approval.name or _name(item)
        known = [call for call in self._recording.calls if call.name == name]
        call = next((each for each in reversed(known) if each.key and each.key[1] == call_id(item)), None)
        call = call or self._calls.get(call_id(item)) or next((each for each in known if each.status == "paused"), None)
        call = call or self._recording.request(None, name, _arguments(item), approval.agent.name)
        while call:
            self._recording.finish(call, "paused")
            call = call.caller

    def read(self) -> None:
        """Note the calls, results, texts and pauses in the run's result."""
        run_items = self._result.new_items
        pauses = getattr(self._result, "interruptions", ())
        last = next((each for each in reversed(run_items) if each.type != "reasoning_item"), None)
        for run_item in run_items:
            item = to_plain(run_item.raw_item)
            if run_item.type == "tool_approval_item":
                continue
            if _is_call(item):
                self._read_call(run_item, item)
            elif str(item.get("type")).endswith("_output"):
                self._read_result(run_item, item)
            elif run_item.type == "reasoning_item":
                self._recording.think(_text(item))
            elif run_item.type == "message_output_item" and run_item is not last:
                self._recording.show(_text(item), _text(item), self._calls_so_far)
        for approval in pauses:
            self._read_pause(approval)
