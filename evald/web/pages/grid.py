"""A suite's cases by its runs."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from evald.records.runs import Run
from evald.store.case_history import ResultSummary

# A case that is flaky now ranks with those that pass, where its count of non-passes lifts it.
URGENCY = {"fail": 0, "error": 1, "skipped": 2}


@dataclass(frozen=True, slots=True)
class Square:
    """One coloured square of a suite's grid of cases by runs."""

    run_id: str
    status: str
    # What differs from the case's result before.
    changes: Sequence[str]


@dataclass(frozen=True, slots=True)
class GridRow:
    """One case's results across the runs."""

    name: str
    # One for each run, and None where the run didn't have the case.
    squares: Sequence[Square | None]
    # A flaky result is a pass in a summary, but here it should stand out.
    clean_passes: int
    results: int


def worst_first(names: Iterable[str], latest: Mapping[str, str], non_passes: Counter[str]) -> list[str]:
    """Case names by their latest status, and then by how often they were no plain pass."""

    def rank(name: str) -> tuple[int, int]:
        urgency = URGENCY.get(latest.get(name, ""), len(URGENCY))
        return urgency, -non_passes.get(name, 0)

    return sorted(names, key=rank)


def row_of(name: str, oldest_first: Sequence[Run], cells: Mapping[tuple[int, str], ResultSummary]) -> GridRow:
    """A case's row, with a mark wherever its model changed or it was edited."""
    squares: list[Square | None] = []
    model: str | None = None
    identity: str | None = None
    for run in oldest_first:
        if (cell := cells.get((run.seq, name))) is None:
            squares.append(None)
            continue
        changes = []
        if model and cell.model and cell.model != model:
            changes.append("model")
        if identity and cell.case_identity != identity:
            changes.append("case")
        squares.append(Square(run.id, cell.status, changes))
        model = cell.model or model
        identity = cell.case_identity
    statuses = [square.status for square in squares if square]
    return GridRow(name, squares, statuses.count("pass"), len(statuses))


def model_changes(oldest_first: Sequence[Run], rows: Sequence[GridRow]) -> list[tuple[Run, Sequence[str]]]:
    """The runs in which a case of these rows met a new model, each with the models of the run before."""
    found: list[tuple[Run, Sequence[str]]] = []
    before: Sequence[str] = ()
    for index, run in enumerate(oldest_first):
        column = [row.squares[index] for row in rows]
        if any(square and "model" in square.changes for square in column):
            found.append((run, before))
        before = run.models or before
    return found
