"""The `anthropic` format: Anthropic's Messages API."""

from collections.abc import Iterator, Sequence
from typing import Any

from evald.formats.anthropic_events import MessageEvents
from evald.formats.base import StepFormat
from evald.formats.calls import arguments_in, requested_call, tool_result
from evald.formats.endings import failure_steps, status_steps, stop_steps
from evald.formats.events import StreamReader
from evald.formats.history import without_history
from evald.formats.openai_chat import LAST_MESSAGE_ALONE, SERVICES_OWN_CALLS
from evald.formats.parts import content_steps, part_steps, refuse_other_formats, unknown_part, unread_calls
from evald.formats.run_errors import provider_failure
from evald.formats.shapes import WrongShape, mappings, optional_text, required
from evald.formats.steps import ModelMessage, NoAnswer, Step, Text, Tokens, Totals, UserMessage
from evald.formats.usage import usage_of
from evald.records.transcript import PendingTurn
from evald.transport.streams import EventStream


def _server_tool_failed(content: Any) -> bool:
    if not isinstance(content, dict):
        return False
    return str(content.get("type")).endswith("_error") or bool(content.get("return_code"))


def block_steps(block: dict[str, Any]) -> Iterator[Step]:
    """Read one block of a message's content."""
    kind = str(block.get("type"))
    if kind.endswith("tool_use"):
        yield requested_call(block, block.get("name"), arguments_in(block), block.get("id"))
    elif kind.endswith("tool_result"):
        content = block.get("content")
        has_failed = kind != "tool_result" and _server_tool_failed(content)
        yield tool_result(block, block.get("tool_use_id"), content, has_failed=has_failed)
    else:
        refuse_other_formats(block)
        yield from part_steps(block)


def _message_steps(message: dict[str, Any]) -> Iterator[Step]:
    if message.get("tool_calls") or message.get("function_call"):
        raise WrongShape("a message holds a tool call that isn't a `tool_use` block")
    refuse_other_formats(message)
    yield from unread_calls(message)
    role = message.get("role")
    if role == "assistant":
        yield ModelMessage(optional_text(message.get("model"), "`model`"))
        yield Tokens(usage_of(message.get("usage")))
        yield from stop_steps(message)
        yield from content_steps(message.get("content"), block_steps)
    elif role != "system":
        # The user's messages also carry the results of tools.
        steps = list(content_steps(message.get("content"), block_steps))
        yield from (step for step in steps if not isinstance(step, Text))
        said = "".join(step.text for step in steps if isinstance(step, Text))
        if said:
            yield UserMessage(said) if role == "user" else unknown_part(role)


class AnthropicFormat(StepFormat):
    """Reads one message, the `messages` of a conversation, or a stream of events."""

    blind_spots = (SERVICES_OWN_CALLS,)

    def steps(self, reply: dict[str, Any]) -> Iterator[Step]:
        yield from failure_steps(reply, is_from_provider=True)
        if "messages" in reply:
            messages = mappings(reply["messages"], "`messages`")
            for message in messages:
                yield from _message_steps(message)
            if not any(message.get("role") == "assistant" for message in messages):
                yield NoAnswer(WrongShape("`messages` has no assistant message"))
            yield from unread_calls(reply)
        else:
            blocks = mappings(required(reply, "content"), "`content`")
            yield from _message_steps(reply | {"role": "assistant"})
            if not any(block.get("type") == "tool_use" for block in blocks):
                yield LAST_MESSAGE_ALONE
        yield from status_steps(reply)
        yield Totals(optional_text(reply.get("model"), "`model`"), usage_of(reply.get("usage")))

    def stream_steps(self, stream: EventStream, turn: PendingTurn | None) -> Iterator[Step]:
        events = MessageEvents()
        reader = StreamReader(stream, provider_failure)
        reader.read(events.take)
        messages = events.messages()
        # A service that runs the tools passes on several messages, and the last of them asks for none.
        is_mid_loop = len(messages) > 1 and messages[-1].get("stop_reason") == "tool_use"
        yield from reader.verdict_steps(
            missing=None if events.is_closed and not is_mid_loop else "its last `message_stop`"
        )
        yield from self.steps({"messages": messages})
        if not any(block.get("type") == "tool_use" for message in messages for block in message["content"]):
            yield LAST_MESSAGE_ALONE

    def own_steps(self, steps: Sequence[Step], turn: PendingTurn) -> Sequence[Step]:
        return without_history(steps, turn)
