"""Cases' pasts, and incidents."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from datetime import datetime
from itertools import groupby
from typing import Any

from sqlalchemy import Connection, insert, select, update

from evald.alerts import events
from evald.alerts.events import NotifyContext, SinceLastGood
from evald.records.changes import Conditions, differences
from evald.records.incidents import CaseHistory, Incident
from evald.records.results import Outcome
from evald.records.runs import Run
from evald.store import outbox
from evald.store.plans import CHUNK, case_definitions, target_definitions
from evald.store.results import outcomes_of
from evald.store.runs import runs_by_seq
from evald.store.sql import lock, upsert
from evald.store.tables import case_histories, incidents, runs


def lock_suite(connection: Connection, environment: str, suite: str) -> None:
    """Whoever changes a suite's incidents, or tells of them, holds this, so that nothing is told twice."""
    lock(connection, "incidents", environment, suite)


def read_histories(connection: Connection, environment: str, suite: str) -> dict[str, CaseHistory]:
    c = case_histories.c
    query = select(c.name, c.case_identity, c.record, c.runs, c.errors_in_a_row, c.last_good_run)
    return {
        name: CaseHistory(case_identity=identity, record=record, runs=count, errors_in_a_row=errors, last_good_run=good)
        for name, identity, record, count, errors, good in connection.execute(
            query.where(c.environment == environment, c.suite == suite)
        )
    }


def save_histories(connection: Connection, environment: str, suite: str, changed: dict[str, CaseHistory]) -> None:
    here = {"environment": environment, "suite": suite}
    rows = [
        {**here, "name": name, **{key: getattr(history, key) for key in CaseHistory.__slots__}}
        for name, history in changed.items()
    ]
    upsert(connection, case_histories, rows)


def open_incidents(connection: Connection, environment: str | None = None, suite: str | None = None) -> list[Incident]:
    """In order of suite, environment and name."""
    c = incidents.c
    query = select(incidents).where(c.closed_at.is_(None)).order_by(c.suite, c.environment, c.name)
    if suite is not None:
        query = query.where(c.environment == environment, c.suite == suite)
    return [Incident(**row._asdict()) for row in connection.execute(query)]


def change_incidents(
    connection: Connection, *, closed: Sequence[Incident], opened: Sequence[Incident], now: datetime
) -> None:
    """An incident in `opened` that has an id is stored already, and is brought up to date."""
    for start in range(0, len(closed), CHUNK):
        ids = [incident.id for incident in closed[start : start + CHUNK]]
        connection.execute(update(incidents).where(incidents.c.id.in_(ids)).values(closed_at=now))
    for each in opened:
        if each.id is not None:
            latest = {"reason": each.reason, "ungraded": each.ungraded}
            connection.execute(update(incidents).where(incidents.c.id == each.id).values(**latest))
    if new := [incident for incident in opened if incident.id is None]:
        rows = [{key: value for key, value in asdict(incident).items() if key != "id"} for incident in new]
        connection.execute(insert(incidents), rows)


def _opened_by_hand(connection: Connection, found: Sequence[Incident]) -> bool:
    opening = runs_by_seq(connection, [each.opened_by_run for each in found])
    return all(run.foreground for run in opening.values())


def close_removed(
    connection: Connection,
    current: Mapping[tuple[str, str], Collection[str]],
    notify_context: NotifyContext,
    *,
    environments: Collection[str] = (),
    now: datetime,
) -> None:
    """Close the incidents of what the config no longer has. `current` lists case names by environment and suite."""
    anywhere = {suite: names for (_, suite), names in current.items()}
    for environment, suite in sorted({(each.environment, each.suite) for each in open_incidents(connection)}):
        lock_suite(connection, environment, suite)
        names, found = current.get((environment, suite)), open_incidents(connection, environment, suite)
        # `evald run --notify --environment` runs a suite away from home, which is no sign that it has moved.
        if names is None and environment in environments and _opened_by_hand(connection, found):
            names = anywhere.get(suite)
        gone = [each for each in found if names is None or (each.kind != "run" and each.name not in names)]
        if gone:
            change_incidents(connection, closed=gone, opened=[], now=now)
            removed = [each.name for each in gone if each.kind != "run"]
            left = sum(each.kind != "run" for each in found) - len(removed)
            event = events.removal(environment, suite, removed, left, notify_context, now, suite_removed=names is None)
            outbox.add(connection, [event], notify_context.channels)


def conditions_of(connection: Connection, run: Run, outcomes: Sequence[Outcome]) -> dict[str, Conditions]:
    cases = case_definitions(connection, [outcome.case_version for outcome in outcomes])
    targets = target_definitions(connection, [outcome.target_version for outcome in outcomes])
    return {
        outcome.name: Conditions(
            model=outcome.model,
            judge_model=outcome.judge_model,
            case=cases.get(outcome.case_version, {}),
            target=targets.get(outcome.target_version),
            reason=run.reason,
        )
        for outcome in outcomes
    }


def bumps_between(connection: Connection, good: Run, run: Run) -> list[dict[str, Any]]:
    """The new identities that the daemon saw. Replies may name no model, or only that of a team's leader."""
    c = runs.c
    here = (c.suite == run.suite, c.environment == run.environment, c.trigger == "model_change")
    query = select(c.model_changes).where(*here, c.seq > good.seq, c.seq <= run.seq).order_by(c.seq)
    return [change for changes in connection.scalars(query) for change in changes]


def compare_with_last_good(
    connection: Connection, run: Run, outcomes: Sequence[Outcome], last_good: dict[str, int]
) -> dict[str, SinceLastGood]:
    """`last_good` gives the `seq` of each case's last good run."""
    outcomes = [outcome for outcome in outcomes if outcome.name in last_good]
    today = conditions_of(connection, run, outcomes)
    good_runs = runs_by_seq(connection, [last_good[name] for name in today])
    comparisons = {}
    for seq, names in groupby(sorted(today, key=last_good.__getitem__), key=last_good.__getitem__):
        if good := good_runs.get(seq):
            bumps = bumps_between(connection, good, run)
            for name, then in conditions_of(connection, good, outcomes_of(connection, seq, list(names))).items():
                changes = differences(name, then, today[name])
                replies_show_it = any(change["what"] == "model" for change in changes)
                comparisons[name] = SinceLastGood(good, changes if replies_show_it else bumps + changes)
    return comparisons
