"""What triage made of a case that failed."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from evald.records.json_model import JsonModel

Cause = Literal["regression", "flaky_agent", "flaky_judge", "bad_criteria", "environment", "unknown"]


class Diagnosis(JsonModel):
    """Why one case of a run failed, and what to do about it."""

    name: str = Field(description="The case's name.")
    cause: Cause
    evidence: str = Field(description="What triage tried and saw, in words.")
    next_step: str
    # These two are stored, and are no part of the JSON.
    position: int = Field(exclude=True)
    made_at: datetime = Field(exclude=True)
