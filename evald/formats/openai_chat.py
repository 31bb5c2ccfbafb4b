"""The `openai` format: OpenAI's Chat Completions API."""

from typing import Any

from evald.errors import NoVerdict, Transient
from evald.formats.base import ReplyFormat
from evald.formats.shapes import (
    CallLog,
    WrongShape,
    as_text,
    content_text,
    mapping,
    mappings,
    optional_mapping,
    optional_text,
    required,
    usage_of,
)
from evald.records.transcript import Transcript
from evald.redact import one_line


def _raise_reported_error(reply: dict[str, Any]) -> None:
    # Gateways such as OpenRouter report a provider's failure inside an HTTP 200.
    if reply.get("error"):
        raise Transient(f"the provider reported an error: {one_line(as_text(reply['error']))}")


def first_choice(reply: Any) -> dict[str, Any]:
    """The first choice of a completion, which has a `message`."""
    reply = mapping(reply, "the reply")
    _raise_reported_error(reply)
    choices = mappings(required(reply, "choices"), "`choices`")
    if not choices:
        raise WrongShape("`choices` is empty")
    _raise_reported_error(choices[0])
    mapping(choices[0].get("message"), "the choice's `message`")
    return choices[0]


def finished_message(reply: Any) -> dict[str, Any]:
    """The message of a completion that wasn't cut off."""
    choice = first_choice(reply)
    reason = choice.get("finish_reason")
    if reason in ("length", "content_filter"):
        raise NoVerdict(f"the answer is unfinished: its finish_reason is {reason}")
    return mapping(choice["message"], "the choice's `message`")


def note_requests(message: dict[str, Any], calls: CallLog) -> None:
    """Add the calls that an assistant's message asks for."""
    # The older `functions` API has no ids, and links a result by its name.
    if older := optional_mapping(message.get("function_call"), "`function_call`"):
        calls.request(older.get("name"), older.get("arguments"), older.get("name"))
    for item in mappings(message.get("tool_calls"), "`tool_calls`"):
        if item.get("type") == "custom":
            custom = mapping(item.get("custom"), "a call's `custom`")
            calls.request(custom.get("name"), {"input": custom.get("input")}, item.get("id"))
        else:
            function = mapping(item.get("function"), "a call's `function`")
            calls.request(function.get("name"), function.get("arguments"), item.get("id"))


def message_text(message: dict[str, Any]) -> str:
    """What a message says, which may be a refusal."""
    return content_text(message.get("content") or message.get("refusal"))


def _refuse_other_calls(message: dict[str, Any]) -> None:
    """Other APIs have `messages` too. To read past their calls would pass a check on forbidden tools."""
    content = message.get("content")
    parts = content if isinstance(content, list) else []
    for part in [message, *parts]:
        kind = str(part.get("type")) if isinstance(part, dict) else ""
        if kind.endswith(("tool_use", "_call", "tool-call")):
            raise WrongShape(f"a message holds a {one_line(kind, 40)}, which is another format's tool call")


class ChatCompletionsFormat(ReplyFormat):
    """Reads the `messages` of a conversation, or one completion."""

    def read(self, reply: Any) -> Transcript:
        reply = mapping(reply, "the reply")
        _raise_reported_error(reply)
        one_completion = "choices" in reply and "messages" not in reply
        if one_completion:
            messages = [finished_message(reply) | {"role": "assistant"}]
        else:
            messages = mappings(required(reply, "messages"), "`messages`")
        calls = CallLog()
        output = None
        for message in messages:
            _refuse_other_calls(message)
            if message.get("role") == "assistant":
                note_requests(message, calls)
                output = message_text(message)
            elif message.get("role") == "tool":
                calls.answer(message.get("tool_call_id"), message.get("content"))
            elif message.get("role") == "function":
                calls.answer(message.get("name"), message.get("content"))
        if output is None:
            raise WrongShape("`messages` has no assistant message")
        # A bare completion holds a service's last message alone, and so can't show that no tool ran before it.
        visible = calls.all if calls.all or not one_completion else None
        return Transcript(output, visible, optional_text(reply.get("model"), "`model`"), usage_of(reply.get("usage")))
