"""Reply formats turn a reply into a transcript. Each is one class in one file, found through FORMATS."""

from dataclasses import replace
from typing import Any

from evald.errors import NoVerdict
from evald.formats.base import NO_STREAMS, ReplyFormat, StepFormat
from evald.formats.builder import Reading
from evald.formats.plugins import checked_transcript, plugin_reading
from evald.formats.shapes import WrongShape
from evald.records.transcript import PendingTurn, Transcript
from evald.redact import one_line
from evald.registry import Registry
from evald.transport.streams import EventStream

FORMATS = Registry(
    "evald.formats",
    ReplyFormat,  # type: ignore[type-abstract]
    {
        "evald": "evald.formats.native:EvaldFormat",
        "openai": "evald.formats.openai_chat:ChatCompletionsFormat",
        "responses": "evald.formats.openai_responses:ResponsesFormat",
        "anthropic": "evald.formats.anthropic:AnthropicFormat",
        "langgraph": "evald.formats.langgraph:LangGraphFormat",
        "ag_ui": "evald.formats.ag_ui:AgUiFormat",
        "vercel": "evald.formats.vercel:VercelFormat",
        "a2a": "evald.formats.a2a:A2aFormat",
        "agno": "evald.formats.agno:AgnoFormat",
        "upsonic": "evald.formats.upsonic:UpsonicFormat",
    },
)


def _plugins_transcript(reply_format: ReplyFormat, reply: Any) -> Transcript:
    if isinstance(reply, EventStream):
        raise WrongShape(NO_STREAMS)
    try:
        return checked_transcript(reply_format.read(reply))
    except NoVerdict:
        raise
    except Exception as error:
        # A plugin may index into the reply, and leave it to a KeyError to say that a part is missing.
        raise WrongShape(f"{type(error).__name__}: {one_line(str(error))}") from None


def reading_of(format_name: str, reply: Any, turn: PendingTurn | None = None) -> Reading:
    """What a reply shows, with the reason if it can't be graded."""
    reply_format = FORMATS[format_name]()
    if isinstance(reply_format, StepFormat):
        reading = reply_format.reading(reply, turn)
    else:
        try:
            reading = plugin_reading(_plugins_transcript(reply_format, reply), turn)
        except NoVerdict as error:
            reading = Reading(Transcript(""), error)
    if isinstance(reading.fault, WrongShape):
        fault = NoVerdict(f"the reply isn't in the {format_name} format: {reading.fault}")
        return replace(reading, fault=fault, is_in_another_format=True)
    return reading


def read_reply(format_name: str, reply: Any) -> Transcript:
    """Read a reply as a transcript.

    Raises NoVerdict for a reply that isn't in that format, or that reports a failed, unfinished or paused run.
    """
    reading = reading_of(format_name, reply)
    if error := reading.fault or reading.interruption:
        raise error
    return reading.transcript


def read_turn(format_name: str, reply: Any, turn: PendingTurn) -> Transcript:
    """Read a reply as the answer to one turn of a conversation. A pause or a block is the transcript's ending.

    Raises NoVerdict for a turn that can't be graded, and leaves the calls that were seen in `turn.seen_calls`.
    """
    return reading_of(format_name, reply, turn).for_grading(turn)
