"""Reads what the messages of all formats have in common: text, reasoning, and parts that no format knows."""

from collections.abc import Callable, Iterator
from typing import Any

from evald.formats.shapes import WrongShape, as_text, content_text
from evald.formats.steps import HiddenCalls, Step, Text, Thought
from evald.redact import one_line, preview

TEXT_PARTS = ("text", "output_text", "input_text")
# They are neither calls nor text.
HARMLESS_PARTS = frozenset(
    {
        *("image", "image_url", "image_file", "input_image", "output_image", "video", "media"),
        *("audio", "input_audio", "output_audio", "file", "input_file", "document", "text-plain", "container_upload"),
        *("citation", "citations", "reference", "source", "source-url", "search_result", "step-start"),
        *("compaction", "fallback", "cache_point", "guard_content", "current_time_reminder", "configuration_update"),
        *("mcp_list_tools", "mcp_tool_listing", "mcp_approval_response", "additional_tools"),
        *("tool_reference", "tool_addition", "tool_removal"),
    }
)
REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")
# Where one API or another keeps the calls of a message.
CALL_KEYS = (
    *("tool_calls", "toolCalls", "function_call", "functionCall", "function_calls"),
    *("toolInvocations", "tool_outputs", "executed_tools", "parts"),
)

PartReader = Callable[[dict[str, Any]], Iterator[Step]]


def unknown_part(kind: Any) -> HiddenCalls:
    """A part or a message that the format doesn't know may be a call."""
    return HiddenCalls(f"the reply has a part of the unknown type `{one_line(as_text(kind), 40)}`")


def unread_calls(holder: dict[str, Any], *read_keys: str) -> Iterator[HiddenCalls]:
    """Notes a key that may hold calls, other than those that the format reads."""
    for key in CALL_KEYS:
        if holder.get(key) and key not in read_keys:
            yield HiddenCalls(f"the reply has `{key}`, which its format doesn't read")


def refuse_other_formats(part: dict[str, Any]) -> None:
    """Several APIs have `messages`. Raises WrongShape for a message or a part that is another one's tool call."""
    kind = str(part.get("type"))
    if kind.endswith(("tool_use", "_call", "tool-call")):
        raise WrongShape(f"a message holds a {one_line(kind, 40)}, which is another format's tool call")


def _thought_text(value: Any) -> str:
    if isinstance(value, dict):
        value = next((value[key] for key in (*REASONING_KEYS, "text", "summary", "content") if value.get(key)), None)
        return _thought_text(value)
    return content_text(value)


def thought_steps(message: dict[str, Any]) -> Iterator[Thought]:
    """The reasoning that a message has beside its content."""
    thought = next((message[key] for key in (*REASONING_KEYS, "reasoning_details") if message.get(key)), None)
    if thought:
        yield Thought(_thought_text(thought))


def part_steps(part: dict[str, Any]) -> Iterator[Step]:
    """Read a part that isn't one of its format's calls or results."""
    kind = as_text(part.get("type")) or ("text" if "text" in part else ", ".join(part))
    if "thinking" in kind or "reasoning" in kind or part.get("thought") is True:
        yield Thought(_thought_text(part))
    elif kind == "refusal":
        yield Text(as_text(part.get("refusal") or part.get("text")), is_refusal=True)
    elif kind in TEXT_PARTS:
        yield Text(as_text(part.get("text")), is_commentary=part.get("phase") == "commentary")
    elif kind not in HARMLESS_PARTS:
        yield unknown_part(kind)
        if isinstance(part.get("text"), str):
            yield Text(part["text"])


def content_steps(content: Any, read_part: PartReader = part_steps) -> Iterator[Step]:
    """Read the content of a model's message: a text, a structured value, or a list of parts."""
    if not isinstance(content, list):
        yield Text(as_text(content))
        return
    for part in content:
        if isinstance(part, dict):
            yield from read_part(part)
        elif isinstance(part, str):
            yield Text(part)
        else:
            raise WrongShape(f"each part of `content` should be an object, not {preview(part)}")
