"""Reply formats turn a reply into a transcript. Each is one class in one file, found through FORMATS."""

from typing import Any

from evald.errors import NoVerdict
from evald.formats.base import ReplyFormat, checked_transcript
from evald.formats.shapes import WrongShape
from evald.records.transcript import PendingTurn, Transcript, without_repeated_calls
from evald.redact import one_line
from evald.registry import Registry

FORMATS = Registry(
    "evald.formats",
    ReplyFormat,  # type: ignore[type-abstract]
    {
        "evald": "evald.formats.native:EvaldFormat",
        "openai": "evald.formats.openai_chat:ChatCompletionsFormat",
        "responses": "evald.formats.openai_responses:ResponsesFormat",
        "anthropic": "evald.formats.anthropic:AnthropicFormat",
        "langgraph": "evald.formats.langgraph:LangGraphFormat",
        "agno": "evald.formats.agno:AgnoFormat",
        "upsonic": "evald.formats.upsonic:UpsonicFormat",
    },
)


def _read_by_plugin(reply_format: ReplyFormat, reply: Any) -> Transcript:
    try:
        return checked_transcript(reply_format.read(reply))
    except NoVerdict:
        raise
    except Exception as error:
        # A plugin may index into the reply, and leave it to a KeyError to say that a part is missing.
        raise WrongShape(f"{type(error).__name__}: {one_line(str(error))}") from None


def read_reply(format_name: str, reply: Any) -> Transcript:
    """Read a reply as a transcript.

    Raises NoVerdict for a reply that isn't in that format, or that reports a failed or paused run.
    """
    reply_format = FORMATS[format_name]()
    try:
        if FORMATS.is_built_in(format_name):
            return reply_format.read(reply)
        return _read_by_plugin(reply_format, reply)
    except WrongShape as error:
        raise NoVerdict(f"the reply isn't in the {format_name} format: {error}") from None


def read_turn(format_name: str, reply: Any, turn: PendingTurn) -> Transcript:
    """Read a reply as the answer to one turn of a conversation."""
    return without_repeated_calls(read_reply(format_name, reply), turn.earlier)
