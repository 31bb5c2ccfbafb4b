"""Finds what earlier runs saw an agent do: each case's last passing trial, and the tools that were called."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, func, select

from evald.config.case import CaseConfig
from evald.records.trials import Trial
from evald.redact import sanitize_value, storable
from evald.store.case_history import QUESTION_KEYS, named_results
from evald.store.plans import CHUNK, case_definitions
from evald.store.results import trial_from
from evald.store.runs import SuiteScope
from evald.store.tables import results, runs, trials

MAX_RUNS_PER_QUERY = 100
# How far back calls are looked for, so that the cost doesn't grow with history.
RESULTS_SEARCHED_FOR_CALLS = 200_000


class PassPlace(NamedTuple):
    """Where a case's passing trial is stored: its run's `seq` and id, and its position there."""

    run: int
    run_id: str
    position: int


def _question(definition: dict[str, Any]) -> Any:
    # A stored definition is masked.
    return sanitize_value([definition.get(key) for key in (*QUESTION_KEYS, "simulated_user")])


def _growing_batches(seqs: Sequence[int]) -> Iterator[Sequence[int]]:
    """Most cases passed in the newest run, and a few need a long search."""
    start = 0
    while start < len(seqs):
        size = min(start + 1, MAX_RUNS_PER_QUERY)
        yield seqs[start : start + size]
        start += size


def _newest_passes(
    connection: Connection, seqs: Sequence[int], cases: Mapping[str, CaseConfig]
) -> dict[str, tuple[int, int]]:
    """The run and position of each case's last pass in these runs, on the question that it asks today."""
    c = results.c
    query = select(c.name, c.run, c.position, c.case_version)
    query = query.where(named_results(connection, seqs, cases), c.trials_passed > 0)
    rows = connection.execute(query.order_by(c.run.desc())).all()
    edited = case_definitions(connection, [r.case_version for r in rows if r.case_version != cases[r.name].version])
    found: dict[str, tuple[int, int]] = {}
    for name, run, position, version in rows:
        case = cases[name]
        if name in found:
            continue
        if version == case.version or _question(edited.get(version, {})) == _question(json.loads(case.definition)):
            found[name] = (run, position)
    return found


def find_last_passes(connection: Connection, scope: SuiteScope, cases: Sequence[CaseConfig]) -> dict[str, PassPlace]:
    """Where each case last had a passing trial, by name. One for another input or context doesn't count."""
    newest_first = select(runs.c.seq, runs.c.id).where(*scope.conditions()).order_by(runs.c.seq.desc())
    run_ids = dict(connection.execute(newest_first).all())
    places = {}
    for start in range(0, len(cases), CHUNK):
        wanted = {storable(case.name): case for case in cases[start : start + CHUNK]}
        for seqs in _growing_batches(list(run_ids)):
            for name, (run, position) in _newest_passes(connection, seqs, wanted).items():
                places[wanted.pop(name).name] = PassPlace(run, run_ids[run], position)
            if not wanted:
                break
    return places


def passing_trials(connection: Connection, places: Sequence[PassPlace]) -> dict[PassPlace, Trial]:
    """The last passing trial at each of these places. Retention may have taken some."""
    by_run: dict[int, dict[int, PassPlace]] = defaultdict(dict)
    for place in places:
        by_run[place.run][place.position] = place
    c = trials.c
    found: dict[PassPlace, Trial] = {}
    for run, by_position in by_run.items():
        here = (c.run == run, c.position.in_(by_position))
        passed = select(c.position, func.max(c.number).label("number")).where(*here, c.status == "pass")
        last = passed.group_by(c.position).subquery()
        query = select(trials).join(last, (c.position == last.c.position) & (c.number == last.c.number)).where(*here)
        found |= {by_position[row.position]: trial_from(row) for row in connection.execute(query)}
    return found


def called_tools(connection: Connection, environment: str, target: str) -> set[str]:
    """The tools that a target has requested, in the trials that stand for its environment's latest results."""
    newest_first = select(runs.c.seq, runs.c.total).where(*SuiteScope(None, environment).conditions())
    seqs = []
    searched = 0
    for seq, total in connection.execute(newest_first.order_by(runs.c.seq.desc())).all():
        if searched < RESULTS_SEARCHED_FOR_CALLS:
            seqs.append(seq)
            searched += total
    c = results.c
    names = set()
    for start in range(0, len(seqs), CHUNK):
        query = select(c.tools_called).where(c.run.in_(seqs[start : start + CHUNK]), c.target == storable(target))
        for calls in connection.scalars(query.distinct()):
            # A call that didn't run cleanly is stored as "name (status)".
            names |= {call.partition(" (")[0] for call in calls or ()}
    return names
