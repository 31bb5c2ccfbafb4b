"""The runs of one command, read back from the store."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from evald.records.results import SummaryBuilder
from evald.records.runs import Run
from evald.store.database import Database
from evald.store.results import outcomes_of, stream_results


@dataclass(frozen=True)
class RunBatch:
    database: Database
    runs: Sequence[Run]

    @property
    def is_broken(self) -> bool:
        """Something went wrong outside the cases."""
        return any(run.error or run.state == "cancelled" for run in self.runs)

    @cached_property
    def summary(self) -> dict[str, Any]:
        if len(self.runs) == 1 and self.runs[0].summary:
            return self.runs[0].summary
        tally = SummaryBuilder()
        for run in self.runs:
            with self.database.reading() as connection:
                tally.add(outcomes_of(connection, run.seq), trials=run.options.trials or 1)
        return tally.summary(broken=self.is_broken)

    def cases(self, run: Run | None = None, *, not_passed: bool = False) -> Iterator[dict[str, Any]]:
        for each in [run] if run else self.runs:
            for result in stream_results(self.database, each, not_passed=not_passed):
                yield result.to_json()
