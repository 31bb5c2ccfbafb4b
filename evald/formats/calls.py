"""Reads a tool call or its result, with every usual mark of a failure."""

from typing import Any

from evald.formats.shapes import content_text, is_number, json_in, text
from evald.formats.steps import Result
from evald.records.transcript import CallStatus, ToolCall

ARGUMENT_KEYS = ("arguments", "args", "input", "parameters", "params", "kwargs", "tool_args", "tool_input")
ERROR_KEYS = (
    *("error", "is_error", "isError", "tool_call_error", "failed", "exception"),
    *("errors", "error_message", "errorMessage", "errorText"),
)
SUCCESS_KEYS = ("success", "ok", "succeeded")
STATUS_KEYS = ("status", "state", "outcome", "status_code")
CALL_FAILURE_KEYS = (
    *("exit_code", "exitCode", "return_code", "returncode"),
    *("error_code", "errorCode", "cancelled", "canceled", "timed_out"),
)
# Any other status is a failure.
STATUS_WORDS: dict[str, CallStatus] = {
    **dict.fromkeys(("ok", "success", "successful", "succeeded", "completed", "complete", "done", "finished"), "ok"),
    **dict.fromkeys(("requested", "pending", "queued", "running", "in_progress"), "requested"),
    **dict.fromkeys(("calling", "searching", "interpreting", "generating"), "requested"),
    **dict.fromkeys(("refused", "rejected", "denied", "declined", "blocked"), "refused"),
    "paused": "paused",
}


def _is_false(value: Any) -> bool:
    return value is not None and str(value).lower() in ("false", "0")


def error_in(holder: dict[str, Any]) -> Any:
    """What marks a call, a result or a reply as failed: its error, or True. None if nothing does."""
    for key in ERROR_KEYS:
        if (value := holder.get(key)) and not _is_false(value):
            return value
    return True if any(_is_false(holder.get(key)) for key in SUCCESS_KEYS) else None


def _status_in(word: Any) -> CallStatus:
    if is_number(word):
        return "ok" if word in range(200, 300) else "error"
    return STATUS_WORDS.get(str(word).lower(), "error")


def marked_status(holder: dict[str, Any]) -> CallStatus | None:
    """The status that a call or a result message gives itself, if it gives one. Of several, the worst counts."""
    statuses = [_status_in(holder[key]) for key in STATUS_KEYS if holder.get(key)]
    status = min(statuses, key=lambda each: each == "ok", default=None)
    is_marked = any(holder.get(key) and not _is_false(holder[key]) for key in CALL_FAILURE_KEYS)
    return "error" if (is_marked or error_in(holder)) and status != "refused" else status


def is_failed_mcp_result(content: Any) -> bool:
    """Whether a result is MCP's wrapper around a failure. What a tool itself returns is never taken as a mark."""
    if isinstance(content, str) and ('"isError"' in content or '"is_error"' in content):
        content = json_in(content)
    return isinstance(content, dict) and True in (content.get("isError"), content.get("is_error"))


def arguments_in(holder: dict[str, Any]) -> Any:
    """A call's arguments, under whichever of the usual keys it has them."""
    return next((holder[key] for key in ARGUMENT_KEYS if holder.get(key) not in (None, "", {})), None)


def _parsed_arguments(arguments: Any) -> Any:
    if arguments is None or (isinstance(arguments, str) and not arguments.strip()):
        return {}
    parsed = json_in(arguments)
    return parsed if isinstance(parsed, dict) else arguments


def _id_text(id: Any) -> str | None:
    return None if id in (None, "") else str(id)


def tool_call(name: Any, arguments: Any, status: CallStatus, *, id: Any = None, result: Any = None) -> ToolCall:
    """A call from the parts of a reply. Arguments that aren't a JSON object are kept as text, and it isn't clean."""
    arguments = _parsed_arguments(arguments)
    if status == "ok" and (not isinstance(arguments, dict) or is_failed_mcp_result(result)):
        status = "error"
    return ToolCall(text(name, "a tool call's name"), arguments, status, result, id=_id_text(id))


def requested_call(holder: dict[str, Any], name: Any, arguments: Any, id: Any) -> ToolCall:
    """A call that the model asked for. It takes a result to make it clean, whatever its holder says."""
    status = marked_status(holder)
    return tool_call(name, arguments, "requested" if status is None or status == "ok" else status, id=id)


def _joined_if_text(content: Any) -> Any:
    if isinstance(content, list) and content:
        kinds = [part.get("type") if isinstance(part, dict) else None for part in content]
        if all(kind in ("text", "input_text", "output_text") for kind in kinds):
            return content_text(content)
    return content


def tool_result(holder: dict[str, Any], id: Any, content: Any, *, has_failed: bool = False) -> Result:
    """The result in a message or a part. `has_failed` is for a mark that only its format has."""
    content = _joined_if_text(content)
    status = "error" if has_failed or is_failed_mcp_result(content) else marked_status(holder) or "ok"
    name = holder.get("tool_name") or holder.get("name")
    shown = holder.get("error") if content is None else content
    return Result(_id_text(id), shown, status, name if isinstance(name, str) else None)
