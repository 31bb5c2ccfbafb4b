"""Searches with users' regular expressions, within a time limit and without holding up the event loop."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import TypeVar

from evald.errors import NoVerdict
from evald.records.transcript import Transcript
from evald.redact import preview

T = TypeVar("T")

# For one search, and for all the searches of one check.
REGEX_SECONDS = 1
CHECK_REGEX_SECONDS = 10
# Nearly every check is done within this, and never needs a thread.
QUICK_SECONDS = 0.002
# Past these, even work with no regular expression in it may be slow.
MANY_CALLS = 200
MANY_CHARACTERS = 50_000

_searches_end_at: ContextVar[float] = ContextVar("searches_end_at", default=float("inf"))
# Not the loop's own pool, in which slow searches would hold up the lookup of host names.
_threads = ThreadPoolExecutor(64, thread_name_prefix="slow-check")


class SlowPattern(NoVerdict):
    """A search was given up."""


def search(pattern: str, text: str, *, ignore_case: bool = False) -> bool:
    """Whether the pattern is found in the text. Raises SlowPattern if that takes too long to tell."""
    # Unlike `re`, this can give up, and lets other threads run. An agent's text can make a pattern run for years.
    import regex

    flags = regex.IGNORECASE | regex.FULLCASE if ignore_case else 0
    seconds = min(REGEX_SECONDS, _searches_end_at.get() - time.monotonic())
    try:
        if seconds <= 0:
            raise TimeoutError
        return regex.search(pattern, text, flags, timeout=seconds, concurrent=seconds > QUICK_SECONDS) is not None
    except TimeoutError:
        raise SlowPattern(f"the pattern {preview(pattern)} took more than {REGEX_SECONDS} s; simplify it") from None


def within(seconds: float, work: Callable[[], T]) -> T:
    """Do work whose searches have this long in all."""
    token = _searches_end_at.set(time.monotonic() + seconds)
    try:
        return work()
    finally:
        _searches_end_at.reset(token)


def _is_large(transcript: Transcript) -> bool:
    calls = transcript.seen_calls
    if len(calls) > MANY_CALLS:
        return True
    texts = [*transcript.shown_texts, *(call.result for call in calls if isinstance(call.result, str))]
    return sum(map(len, texts)) > MANY_CHARACTERS


async def without_blocking(work: Callable[[], T], transcript: Transcript) -> T:
    """Do work on a transcript: at once if it is quick, and else again in a thread. It must have no side effects."""
    if not _is_large(transcript):
        try:
            return within(QUICK_SECONDS, work)
        except SlowPattern:
            pass
    return await asyncio.get_running_loop().run_in_executor(_threads, within, CHECK_REGEX_SECONDS, work)
