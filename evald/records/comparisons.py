"""What differs between two runs.

The rows for single cases are plain dataclasses, which pydantic doesn't validate again: there may be tens of thousands.
"""

from dataclasses import dataclass

from pydantic import Field

from evald.records.changes import Change
from evald.records.json_model import JsonModel, JsonNumber
from evald.records.results import PASSED, CaseStatus
from evald.records.runs import RunReport


@dataclass(frozen=True, slots=True)
class CaseStatusRow:
    """How a case ended in one run."""

    name: str
    status: CaseStatus
    reason: str | None

    @property
    def passed(self) -> bool:
        return self.status in PASSED


@dataclass(frozen=True, slots=True)
class ToolCallsChange:
    """The tools that one case called in each run."""

    name: str
    before: list[str]
    after: list[str]


@dataclass(frozen=True, slots=True)
class MeasureChange:
    """One case's seconds or tokens in each run."""

    name: str
    before: JsonNumber
    after: JsonNumber


class Measure(JsonModel):
    """Latency or tokens, over the cases that have it in both runs, so that adding a case doesn't move it."""

    before: JsonNumber | None
    after: JsonNumber | None
    cases: list[MeasureChange] = Field(description="The cases that moved, the largest move first.")


class RunComparison(JsonModel):
    """What differs from run `a` to run `b`. A case has its status in `b`, unless it was removed."""

    a: RunReport
    b: RunReport
    newly_failing: list[CaseStatusRow]
    fixed: list[CaseStatusRow]
    still_failing: list[CaseStatusRow]
    added: list[CaseStatusRow]
    removed: list[CaseStatusRow]
    changes: list[Change]
    tool_calls: list[ToolCallsChange]
    latency: Measure = Field(description="The median of the cases' seconds.")
    tokens: Measure = Field(description="The sum of the cases' tokens per trial, so that more trials aren't growth.")

    @property
    def groups(self) -> dict[str, list[CaseStatusRow]]:
        """The lists of cases, by their titles."""
        return {
            "Newly failing": self.newly_failing,
            "Fixed": self.fixed,
            "Still failing": self.still_failing,
            "Added": self.added,
            "Removed": self.removed,
        }
