"""The check on a trial's time and tokens."""

from evald.checks.base import Check, CheckContext
from evald.fields import Count, Seconds
from evald.records.transcript import Transcript
from evald.records.trials import Verdict


class PerformanceCheck(Check):
    """Fails an answer that took too long, or used too many tokens."""

    name = "performance"
    eval_type = "performance"

    max_seconds: Seconds | None = None
    """The longest that the answer may take. Waits, earlier attempts, hooks and the judge don't count."""
    max_tokens: Count | None = None
    """The most tokens that the answer may use, input and output together."""

    async def evaluate(self, transcript: Transcript, context: CheckContext) -> Verdict:
        usage = transcript.usage
        problems = []
        if self.max_seconds and context.seconds > self.max_seconds:
            problems.append(f"took {context.seconds:.3g} s, over max_seconds of {self.max_seconds:g}")
        if self.max_tokens and usage and usage.total > self.max_tokens:
            problems.append(f"used {usage.total} tokens, over max_tokens of {self.max_tokens}")
        if problems:
            return self.verdict(False, "; ".join(problems))
        if self.max_tokens and (not usage or usage.is_partial):
            shown = "all of its" if usage else "its"
            return self.verdict(None, f"the reply doesn't show {shown} usage, so max_tokens can't be checked")
        return self.verdict(True, "within its limits")
