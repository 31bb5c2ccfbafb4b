"""From a transcript to verdicts. The judge's checks, which need a model, are in `judge`."""

from collections.abc import Callable

from evald.checks.output import check_output
from evald.checks.performance import check_performance
from evald.checks.tools import check_tools
from evald.config.case import CaseConfig
from evald.errors import NoVerdict
from evald.records.transcript import Transcript
from evald.records.trials import CheckName, Verdict

# Each gets the case, the transcript, and how many seconds the answer took.
LOCAL_CHECKS: dict[CheckName, Callable[[CaseConfig, Transcript, float], Verdict]] = {
    "tools": lambda case, transcript, _: check_tools(case, transcript),
    "output": lambda case, transcript, _: check_output(case, transcript),
    "performance": check_performance,
}


def check_locally(case: CaseConfig, transcript: Transcript, seconds: float) -> list[Verdict]:
    verdicts = []
    for name in case.checks:
        if check := LOCAL_CHECKS.get(name):
            try:
                verdicts.append(check(case, transcript, seconds))
            except NoVerdict as error:
                verdicts.append(Verdict(name, None, str(error)))
    return verdicts
