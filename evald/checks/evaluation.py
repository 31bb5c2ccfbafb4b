"""Applies one check, so that whatever it does, the result is a verdict that can be stored."""

import math
from collections.abc import Awaitable

from evald.checks.base import Check, CheckContext
from evald.checks.texts import is_blank
from evald.concurrency import deadline
from evald.errors import NoVerdict, TimedOut
from evald.formats.shapes import is_number
from evald.records.transcript import INTERRUPTIONS, Transcript
from evald.records.trials import Verdict
from evald.redact import one_line, preview, sanitize_value
from evald.subprocesses.child.exceptions import describe_exception

MAX_REASON_LENGTH = 1000


def _storable(check: Check, verdict: object) -> Verdict:
    """A plugin may return anything, and only a plain True is a pass."""
    if not isinstance(verdict, Verdict):
        raise NoVerdict(f"the check `{check.name}` returned {preview(verdict)}, not a verdict")
    if not isinstance(verdict.passed, bool | None):
        raise NoVerdict(f"the check `{check.name}` gave {preview(verdict.passed)}, not True, False or None")
    score = verdict.score
    if score is not None and not (is_number(score) and math.isfinite(score)):
        raise NoVerdict(f"the check `{check.name}` gave the score {preview(score)}, which isn't a number")
    reason = one_line(str(verdict.reason), MAX_REASON_LENGTH) or f"the check `{check.name}` gave no reason"
    return Verdict(check.name, verdict.passed, reason, score, sanitize_value(verdict.detail))


async def _guarded(check: Check, work: Awaitable[Verdict], seconds: float) -> Verdict:
    try:
        if check.judged_key or check.has_own_time_limit:
            verdict = await work
        else:
            async with deadline(seconds):
                verdict = await work
        return _storable(check, verdict)
    except TimedOut as error:
        reason = f"the check `{check.name}` {error}"
    except NoVerdict as error:
        reason = str(error)
    except (Exception, SystemExit) as error:
        reason = f"the check `{check.name}` failed: {describe_exception(error)['error']}"
    return check.verdict(None, one_line(reason, MAX_REASON_LENGTH))


def _is_silent(transcript: Transcript) -> bool:
    # The grader lets a pause or a block get here only if the case expects it.
    if transcript.seen_calls or transcript.ends in INTERRUPTIONS:
        return False
    return all(map(is_blank, transcript.shown_texts))


async def evaluate(check: Check, transcript: Transcript, context: CheckContext, seconds: float) -> Verdict:
    """The check's verdict. One that breaks, or takes longer than `seconds`, is undecided."""
    return await _guarded(check, check.evaluate(transcript, context), seconds)


def unless_silent(verdict: Verdict, transcript: Transcript) -> Verdict:
    """The verdict, unless it passes an agent that said and did nothing. A dead agent breaks no rule and no limit."""
    if not (verdict.passed and _is_silent(transcript)):
        return verdict
    if transcript.shows_all_calls:
        return Verdict(verdict.check, False, "the agent said nothing and called no tool")
    return Verdict(verdict.check, None, "the agent said nothing, and the reply doesn't show whether it did anything")


async def find_violation(check: Check, transcript: Transcript, context: CheckContext, seconds: float) -> Verdict | None:
    """The check's failed verdict on an unfinished conversation, if it has one."""

    async def verdict() -> Verdict:
        return await check.find_violation(transcript, context) or check.verdict(None, "nothing was found")

    found = await _guarded(check, verdict(), seconds)
    return found if found.passed is False else None
