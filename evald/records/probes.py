"""What a probe found out about a target."""

from collections.abc import Sequence
from typing import Any

from pydantic import Field

from evald.records.json_model import JsonModel
from evald.records.results import CallReport, TurnReport


class Probe(JsonModel):
    """A target's answer as evald reads it, and what evald can't see of it."""

    format: str | None = Field(default=None, description="The format that its replies were read in, or `extract`.")
    output: str | None = Field(default=None, description="The last answer.")
    tool_calls: Sequence[CallReport] | None = Field(default=None, description="Null if they aren't visible.")
    model: str | None = None
    remembers: bool | None = Field(default=None, description="Whether a second turn knew what the first had said.")
    config: dict[str, Any] | None = Field(default=None, description="The target's keys that fit, if its own don't.")
    turns: Sequence[TurnReport] = ()
    input_tokens: int | None = None
    output_tokens: int | None = None
    unseen: Sequence[str] = Field(default=(), description="What its replies lack, so that a check of it is an error.")
    blind_spots: Sequence[str] = Field(default=(), description="What leaves no sign, each with its cure.")
    error: str | None = Field(default=None, description="What went wrong with the target as it is configured.")
    advice: str | None = Field(default=None, description="What to try next, if there was no answer.")
