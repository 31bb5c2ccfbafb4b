"""The check that the `scorer` of a case in an evals file decides."""

from evald.checks.base import Check, CheckContext
from evald.errors import NoVerdict
from evald.records.transcript import Transcript
from evald.records.trials import Verdict
from evald.redact import one_line


class ScorerCheck(Check):
    """Takes the verdict of a scorer, which runs in the agent's process. It has no keys, as only code can name one."""

    name = "scorer"
    needs_live_trial = True

    async def evaluate(self, transcript: Transcript, context: CheckContext) -> Verdict:
        if context.scorer is None:
            raise NoVerdict("a scorer needs the agent's own run, and can't grade a stored answer")
        score = await context.scorer()
        reason = one_line(f"the scorer gave {score.value:g}: {score.reason or ''}").rstrip(": ")
        return self.verdict(score.passed, reason, score=score.value)
