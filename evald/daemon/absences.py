"""Tells a suite that was removed from one whose file is missing for a moment, as during a checkout or a deploy."""

import time
from collections.abc import Collection

GRACE_SECONDS = 15


class Absences:
    """Remembers since when each suite that something needs has been missing from the config."""

    def __init__(self, grace_seconds: float = GRACE_SECONDS) -> None:
        self._grace_seconds = grace_seconds
        self._since: dict[str, float] = {}

    def may_return(self, suite: str) -> bool:
        """Whether a missing suite is still in its grace period, which begins when it is first asked about."""
        now = time.monotonic()
        return now - self._since.setdefault(suite, now) < self._grace_seconds

    def forget(self, present: Collection[str]) -> None:
        """Note that these suites are in the config."""
        self._since = {suite: since for suite, since in self._since.items() if suite not in present}
