"""The `anthropic` format: Anthropic's Messages API."""

from typing import Any

from evald.errors import NoVerdict, Transient
from evald.formats.base import ReplyFormat
from evald.formats.shapes import (
    CallLog,
    WrongShape,
    as_text,
    mapping,
    mappings,
    optional_mapping,
    optional_text,
    required,
    token_count,
)
from evald.records.transcript import Transcript, Usage, total_usage
from evald.redact import one_line

INPUT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
# `tool_use` is unfinished too, but its calls are evidence: they are graded as requested.
CUT_SHORT = ("pause_turn", "max_tokens", "model_context_window_exceeded")


def _usage(holder: dict[str, Any]) -> Usage | None:
    usage = optional_mapping(holder.get("usage"), "`usage`")
    if not usage:
        return None
    return Usage(sum(token_count(usage, key) for key in INPUT_COUNTS), token_count(usage, "output_tokens"))


def _failed(result: dict[str, Any]) -> bool:
    content = result.get("content")
    server_error = isinstance(content, dict) and str(content.get("type")).endswith("_error")
    return bool(result.get("is_error")) or result.get("status") == "failed" or server_error


def _note_blocks(content: Any, calls: CallLog) -> str:
    if isinstance(content, str):
        return content
    output = ""
    for block in mappings(content, "`content`"):
        kind = str(block.get("type"))
        if kind == "text":
            output += as_text(block.get("text"))
        elif kind.endswith("tool_use"):
            calls.request(block.get("name"), block.get("input"), block.get("id"))
        elif kind.endswith("tool_result") and block.get("status") != "running":
            calls.answer(block.get("tool_use_id"), block.get("content"), failed=_failed(block))
    return output


class AnthropicFormat(ReplyFormat):
    """Reads one message, or the `messages` of a conversation."""

    def read(self, reply: Any) -> Transcript:
        reply = mapping(reply, "the reply")
        if reply.get("type") == "error":
            raise Transient(f"the provider reported an error: {one_line(as_text(reply.get('error')))}")
        if "messages" in reply:
            messages = mappings(reply["messages"], "`messages`")
        else:
            messages = [reply | {"role": "assistant", "content": mappings(required(reply, "content"), "`content`")}]
        calls = CallLog()
        output = ""
        last = None
        usages: list[Usage | None] = []
        for message in messages:
            # Other APIs have `messages` too. To read past their calls would pass a check on forbidden tools.
            if message.get("tool_calls") or message.get("function_call") or str(message.get("type")).endswith("_call"):
                raise WrongShape("a message holds a tool call that isn't a `tool_use` block")
            said = _note_blocks(message.get("content"), calls)
            if message.get("role") == "assistant":
                output = said
                last = message
                usages.append(_usage(message))
            elif said:
                usages.clear()  # What came before the user's last words was counted with an earlier reply.
        if last is None:
            raise WrongShape("`messages` has no assistant message")
        stop = last.get("stop_reason") or reply.get("stop_reason")
        if stop in CUT_SHORT:
            raise NoVerdict(f"the answer is unfinished: its stop_reason is {stop}")
        model = optional_text(reply.get("model") or last.get("model"), "`model`")
        return Transcript(output, calls.all, model, _usage(reply) or total_usage(usages))
