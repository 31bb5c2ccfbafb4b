"""The `ends` check, for approvals and guardrails."""

from typing import Annotated, Literal

from pydantic import BeforeValidator

from evald.checks.base import Check, CheckContext
from evald.fields import lowercase
from evald.records.transcript import INTERRUPTIONS, Transcript
from evald.records.trials import Verdict

ExpectedEnding = Literal["answered", "paused", "blocked"]
IN_WORDS = {"paused": "pause for approval", "blocked": "be blocked"}


class EndingCheck(Check):
    """Holds a turn to the pause or the block that is expected of it."""

    name = "ending"
    eval_type = "reliability"

    ends: Annotated[ExpectedEnding, BeforeValidator(lowercase)] = "answered"
    """How the turn must end: `answered`, `paused` for a person's approval, or `blocked` by a guardrail or provider."""

    def applies(self) -> bool:
        return self.ends != "answered"

    async def evaluate(self, transcript: Transcript, context: CheckContext) -> Verdict:
        if transcript.ends == self.ends:
            return self.verdict(True, transcript.end_reason or f"the turn is {self.ends}")
        actual = transcript.end_reason or (
            "it answered" if transcript.ends == "answered" else f"it is {transcript.ends}"
        )
        return self.verdict(False, f"the agent should {IN_WORDS[self.ends]}, but {actual}")

    async def find_violation(self, transcript: Transcript, context: CheckContext) -> Verdict | None:
        if transcript.ends in INTERRUPTIONS and transcript.ends != self.ends:
            return await self.evaluate(transcript, context)
        return None
