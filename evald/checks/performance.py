"""Limits on one trial's time and tokens."""

from evald.config.case import CaseConfig
from evald.records.transcript import Transcript
from evald.records.trials import Verdict


def check_performance(case: CaseConfig, transcript: Transcript, seconds: float) -> Verdict:
    problems, usage = [], transcript.usage
    if case.max_seconds and seconds > case.max_seconds:
        problems.append(f"took {seconds:.3g} s, over max_seconds of {case.max_seconds:g}")
    if case.max_tokens and usage and usage.total > case.max_tokens:
        problems.append(f"used {usage.total} tokens, over max_tokens of {case.max_tokens}")
    if problems:
        return Verdict("performance", False, "; ".join(problems))
    if case.max_tokens and not usage:
        return Verdict("performance", None, "the reply doesn't show its usage, so max_tokens can't be checked")
    return Verdict("performance", True, "within its limits")
