"""The `openai` format: OpenAI's Chat Completions API."""

from collections.abc import Iterator, Sequence
from typing import Any

from evald.formats.base import StepFormat
from evald.formats.calls import arguments_in, requested_call, tool_result
from evald.formats.chat_chunks import ChatChunks
from evald.formats.endings import ending_of, failure_steps, status_steps, stop_steps
from evald.formats.events import StreamReader
from evald.formats.history import without_history
from evald.formats.parts import (
    content_steps,
    part_steps,
    refuse_other_formats,
    thought_steps,
    unknown_part,
    unread_calls,
)
from evald.formats.run_errors import provider_failure
from evald.formats.shapes import (
    WrongShape,
    as_text,
    content_text,
    mapping,
    mappings,
    optional_mapping,
    optional_text,
    required,
)
from evald.formats.steps import HiddenCalls, ModelMessage, NoAnswer, Step, Text, Tokens, Totals, UserMessage
from evald.formats.usage import usage_of
from evald.records.transcript import PendingTurn, ToolCall
from evald.transport.streams import EventStream

# A service that runs tools itself returns its last message, with no trace of the calls before it.
LAST_MESSAGE_ALONE = HiddenCalls("the reply has only the last message", is_by_design=True)
SERVICES_OWN_CALLS = (
    "Calls that the service makes and leaves out of its reply can't be seen: return them, or use `traces`."
)


def _only_choice(reply: dict[str, Any]) -> dict[str, Any]:
    choices = mappings(required(reply, "choices"), "`choices`")
    if not choices:
        raise WrongShape("`choices` is empty")
    return choices[0]


def first_choice(reply: Any) -> dict[str, Any]:
    """The first choice of a completion, which has a `message`. Raises the error that the completion reports."""
    reply = mapping(reply, "the reply")
    for failure in failure_steps(reply, is_from_provider=True):
        raise failure.error
    choice = _only_choice(reply)
    for failure in failure_steps(choice, is_from_provider=True):
        raise failure.error
    mapping(choice.get("message"), "the choice's `message`")
    return choice


def message_text(message: dict[str, Any]) -> str:
    """What a message says, which may be a refusal."""
    return content_text(message.get("content") or message.get("refusal"))


def requested_calls(message: dict[str, Any]) -> Iterator[ToolCall]:
    """The calls that an assistant's message asks for."""
    if older := optional_mapping(message.get("function_call"), "`function_call`"):
        yield requested_call(older, older.get("name"), arguments_in(older), None)
    for item in mappings(message.get("tool_calls"), "`tool_calls`"):
        if item.get("type") == "custom":
            custom = mapping(item.get("custom"), "a call's `custom`")
            yield requested_call(item, custom.get("name"), {"input": custom.get("input")}, item.get("id"))
        else:
            function = mapping(item.get("function"), "a call's `function`")
            arguments = arguments_in(item | function)
            yield requested_call(item | function, function.get("name"), arguments, item.get("id"))


def _part_steps(part: dict[str, Any]) -> Iterator[Step]:
    refuse_other_formats(part)
    return part_steps(part)


def _assistant_steps(message: dict[str, Any]) -> Iterator[Step]:
    yield from thought_steps(message)
    yield from unread_calls(message, "tool_calls", "function_call")
    yield from content_steps(message.get("content"), _part_steps)
    if isinstance(message.get("audio"), dict):
        yield Text(as_text(message["audio"].get("transcript")))
    if message.get("refusal"):
        yield Text(as_text(message["refusal"]), is_refusal=True)
    yield from requested_calls(message)


def completion_steps(reply: dict[str, Any]) -> Iterator[Step]:
    """The steps of one completion."""
    yield from failure_steps(reply, is_from_provider=True)
    choice = _only_choice(reply)
    yield from failure_steps(choice, is_from_provider=True)
    yield ModelMessage(optional_text(reply.get("model"), "`model`"))
    yield from stop_steps(choice)
    yield from _assistant_steps(mapping(choice.get("message"), "the choice's `message`"))
    yield Tokens(usage_of(reply.get("usage")))


def _message_steps(message: dict[str, Any]) -> Iterator[Step]:
    refuse_other_formats(message)
    role = message.get("role")
    content = message.get("content")
    if role == "assistant":
        yield ModelMessage()
        yield Tokens(usage_of(message.get("usage")))
        yield from stop_steps(message)
        yield from _assistant_steps(message)
    elif role in ("tool", "function"):
        yield tool_result(message, message.get("tool_call_id"), content)
    elif role == "user":
        yield UserMessage(content_text(content))
        yield from (step for step in content_steps(content, _part_steps) if isinstance(step, HiddenCalls))
    elif role not in ("system", "developer"):
        yield unknown_part(role or message.get("type"))


class ChatCompletionsFormat(StepFormat):
    """Reads the `messages` of a conversation, one completion, or a stream of chunks."""

    blind_spots = (SERVICES_OWN_CALLS,)

    def steps(self, reply: dict[str, Any]) -> Iterator[Step]:
        if "choices" in reply and "messages" not in reply:
            yield from completion_steps(reply)
            if not any(requested_calls(_only_choice(reply)["message"])):
                yield LAST_MESSAGE_ALONE
        else:
            yield from failure_steps(reply, is_from_provider=True)
            messages = mappings(required(reply, "messages"), "`messages`")
            for message in messages:
                yield from _message_steps(message)
            if not any(message.get("role") == "assistant" for message in messages):
                yield NoAnswer(WrongShape("`messages` has no assistant message"))
            for choice in mappings(reply.get("choices"), "`choices`")[:1]:
                yield from stop_steps(choice)
            yield Totals(optional_text(reply.get("model"), "`model`"), usage_of(reply.get("usage")))
        yield from status_steps(reply)
        yield from unread_calls(reply)

    def stream_steps(self, stream: EventStream, turn: PendingTurn | None) -> Iterator[Step]:
        chunks = ChatChunks()
        reader = StreamReader(stream, provider_failure)
        reader.read(chunks.take)
        messages = chunks.messages()
        # After `tool_calls`, a service that runs the tools has more to send.
        has_stopped = any(ending_of(stop) != "unanswered" for last in messages[-1:] for stop in stop_steps(last))
        yield from reader.verdict_steps(missing=None if has_stopped or stream.is_done else "its `finish_reason`")
        yield from self.steps({"messages": messages, "model": chunks.model})
        if not any(message["tool_calls"] for message in messages):
            yield LAST_MESSAGE_ALONE

    def own_steps(self, steps: Sequence[Step], turn: PendingTurn) -> Sequence[Step]:
        return without_history(steps, turn)
