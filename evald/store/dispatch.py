"""What a worker asks of the queue, and how SQLite answers it."""

from collections.abc import Collection
from typing import Protocol

from evald.clock import utc_now
from evald.records.runs import Run
from evald.store import queue
from evald.store.database import Database


class Dispatcher(Protocol):
    """Hands queued runs to one worker, and puts back the runs that no worker is executing."""

    async def claim_next(self) -> Run | None:
        """Claim the oldest run whose environment is free."""

    async def acknowledge(self, run: Run) -> None:
        """Free the environment of a claimed run that has ended, was put back or was taken over."""

    async def release_orphans(self, active: Collection[Run]) -> list[Run]:
        """Put back the runs that are stored as this worker's and are not among those that it is executing."""

    async def send_heartbeat(self) -> None:
        """Record that this worker is alive."""

    async def release_stalled(self, database: Database) -> list[Run]:
        """Put back the runs of workers that have gone silent, using the connections of `database`."""

    async def unregister(self) -> None:
        """Let other workers take at once whatever is still marked as this one's."""

    async def aclose(self) -> None:
        """Close the dispatcher's own connections."""


class SQLiteDispatcher:
    """The dispatcher for SQLite, where the table of runs is the whole queue and there is one worker."""

    # Each daemon takes over the name of the one before it, and so finds the runs that it left.
    WORKER = 0

    def __init__(self, database: Database) -> None:
        self._database = database

    async def claim_next(self) -> Run | None:
        run = await self._database.read(queue.oldest_takeable)
        if run is None:
            return None
        return await self._database.write(queue.claim, run.id, worker=self.WORKER, job_id=None, now=utc_now())

    async def acknowledge(self, run: Run) -> None:
        """The run's own row has freed its environment."""

    async def release_orphans(self, active: Collection[Run]) -> list[Run]:
        return await self._database.write(queue.release_orphans, self.WORKER, [run.seq for run in active])

    async def send_heartbeat(self) -> None:
        """No other worker is there to read one."""

    async def release_stalled(self, database: Database) -> list[Run]:
        return []

    async def unregister(self) -> None:
        """The next daemon takes over at once in any case."""

    async def aclose(self) -> None:
        """It has no connections of its own."""
