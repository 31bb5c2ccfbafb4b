"""Applies `retention_days` while the daemon runs."""

import time
from collections.abc import Callable
from dataclasses import asdict
from datetime import timedelta

import structlog

from evald.clock import utc_now
from evald.config.project import Project
from evald.store.database import Database
from evald.store.retention import prune

log = structlog.get_logger()
POLL_SECONDS = 2
LONGEST_PAUSE = timedelta(hours=1)


class Pruner:
    def __init__(self, project: Callable[[], Project], database: Database) -> None:
        self._project, self._database = project, database
        self._pruned_at = float("-inf")

    async def prune_if_due(self) -> None:
        if (days := self._project().settings.retention_days) is None:
            return
        kept_for = timedelta(days=days)
        if time.monotonic() - self._pruned_at < min(kept_for / 10, LONGEST_PAUSE).total_seconds():
            return
        pruned = await prune(self._database, before=utc_now() - kept_for)
        self._pruned_at = time.monotonic()
        if pruned.runs or pruned.incidents or pruned.deliveries:
            log.info("history.pruned", **asdict(pruned))
