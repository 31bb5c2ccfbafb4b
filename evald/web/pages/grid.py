"""A suite's cases by its runs."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from evald.records.runs import Run
from evald.store.timelines import Cell

# A case that is flaky now ranks with those that pass, where its count of troubled runs lifts it.
URGENCY = {"fail": 0, "error": 1, "skipped": 2}


@dataclass(frozen=True, slots=True)
class Square:
    run_id: str
    status: str
    # What differs from the case's result before.
    changes: Sequence[str]


@dataclass(frozen=True, slots=True)
class Row:
    name: str
    # One for each run, and None where the run didn't have the case.
    squares: Sequence[Square | None]
    # A flaky result is a pass in a summary, but here it should stand out.
    clean_passes: int
    results: int


def worst_first(names: Iterable[str], latest: Mapping[str, str], troubles: Counter[str]) -> list[str]:
    return sorted(names, key=lambda name: (URGENCY.get(latest.get(name, ""), len(URGENCY)), -troubles.get(name, 0)))


def row_of(name: str, oldest_first: Sequence[Run], cells: Mapping[tuple[int, str], Cell]) -> Row:
    squares: list[Square | None] = []
    model: str | None = None
    version: str | None = None
    for run in oldest_first:
        if (cell := cells.get((run.seq, name))) is None:
            squares.append(None)
            continue
        changed = {
            "model": model and cell.model and cell.model != model,
            "case": version and cell.case_version != version,
        }
        squares.append(Square(run.id, cell.status, [what for what, differs in changed.items() if differs]))
        model, version = cell.model or model, cell.case_version
    statuses = [square.status for square in squares if square]
    return Row(name, squares, statuses.count("pass"), len(statuses))


def model_changes(oldest_first: Sequence[Run], rows: Sequence[Row]) -> list[tuple[Run, Sequence[str]]]:
    """The runs in which a case of these rows met a new model, each with the models of the run before."""
    found: list[tuple[Run, Sequence[str]]] = []
    before: Sequence[str] = ()
    for index, run in enumerate(oldest_first):
        if any((square := row.squares[index]) and "model" in square.changes for row in rows):
            found.append((run, before))
        before = run.models or before
    return found
