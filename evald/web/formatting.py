"""Times, amounts and summaries, as people read them."""

import json
from datetime import datetime
from typing import Any

from evald.records.runs import Run
from evald.redact import sanitize

MAX_TEXT_LENGTH = 10_000
UNITS = ((86400, "day"), (3600, "hour"), (60, "minute"))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def distance(moment: datetime, *, now: datetime) -> str:
    seconds = (moment - now).total_seconds()
    span = next((counted(round(abs(seconds) / size), unit) for size, unit in UNITS if abs(seconds) >= size), None)
    return f"in {span or 'under a minute'}" if seconds > 0 else f"{span} ago" if span else "just now"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "–"
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:,.0f} min"


def amount(number: float | None) -> str:
    return "–" if number is None else f"{number:,.0f}"


def percent(share: float) -> str:
    """Only all is 100%, and only none is 0%."""
    return f"{min(max(share, 0.01), 0.99) if 0 < share < 1 else share:.0%}"


def clipped(text: str, limit: int = MAX_TEXT_LENGTH) -> str:
    # Cleaned before it is cut, because half of a secret would no longer be recognized.
    text = sanitize(text)
    return text if len(text) <= limit else f"{text[:limit]}… ({counted(len(text) - limit, 'more character')})"


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def cases_by_status(summary: dict[str, Any]) -> dict[str, int]:
    """A summary's counts overlap, and these don't."""
    return {
        "fail": summary["failed"] - summary["errored"] - summary["skipped"],
        "error": summary["errored"],
        "skipped": summary["skipped"],
        "flaky": summary["flaky"],
        "pass": summary["passed"] - summary["flaky"],
    }


def standing(run: Run) -> str:
    """One word for a run. One that isn't green, and yet has no wrong answer, is an `error`."""
    if run.state != "finished" or run.summary is None:
        return run.state
    return "pass" if run.summary["status"] == "PASS" else "fail" if cases_by_status(run.summary)["fail"] else "error"
