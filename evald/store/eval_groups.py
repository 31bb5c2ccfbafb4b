"""The index behind /eval-runs: which cases of a run make a row of which type, for which agent and model."""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from operator import itemgetter
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, and_, false, func, select

from evald.checks import check_class
from evald.checks.base import EvalType
from evald.config.with_checks import IN_CODE
from evald.fingerprints import fingerprint
from evald.records.results import Outcome
from evald.records.runs import Run
from evald.redact import sanitize, storable
from evald.store.plans import target_definitions
from evald.store.sql import insert_new
from evald.store.tables import cases, eval_groups, plan_cases, runs

SortKey = Literal["created_at", "updated_at", "name", "eval_type", "agent_id", "team_id", "model_id"]

GROUP_KEYS = ("eval_type", "agent_id", "team_id", "model_id")
# Packs a group's run and number into one integer.
KEY_BASE = 2**32
c = eval_groups.c


@dataclass(frozen=True, slots=True)
class EvalRef:
    """Where to find one row of /eval-runs: its run's `seq`, its case's position, and its group's keys."""

    run: int
    position: int
    eval_type: EvalType
    agent_id: str | None
    team_id: str | None
    model_id: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class EvalFilter:
    """Which rows of /eval-runs are wanted."""

    agent_id: str | None = None
    team_id: str | None = None
    model_id: str | None = None
    component: Literal["agent", "team", "workflow"] | None = None
    eval_types: Collection[str] = ()

    def conditions(self) -> list[ColumnElement[bool]]:
        """What a group must meet to pass the filter."""
        ids = {"agent_id": self.agent_id, "team_id": self.team_id, "model_id": self.model_id}
        found = [c[key] == storable(value) for key, value in ids.items() if value]
        if self.component:
            found.append(false() if self.component == "workflow" else c[f"{self.component}_id"].is_not(None))
        if self.eval_types:
            found.append(c.eval_type.in_(self.eval_types))
        return found


def _parts_in_code(connection: Connection, run: Run) -> dict[int, dict[str, Any]]:
    query = select(plan_cases.c.position, cases.c.definition).join(cases, cases.c.version == plan_cases.c.case_version)
    rows = connection.execute(query.where(plan_cases.c.plan == run.plan, cases.c.definition.contains(f'"{IN_CODE}"')))
    return {position: json.loads(definition).get(IN_CODE, {}) for position, definition in rows}


def add_eval_groups(connection: Connection, run: Run, outcomes: Sequence[Outcome]) -> None:
    """Index a run's outcomes. Call it once, as the run ends."""
    targets = target_definitions(connection, {outcome.target_version for outcome in outcomes})
    # A target with a URL has no cases in code, which spares most runs a read of all their definitions.
    parts = {} if all("url" in target for target in targets.values()) else _parts_in_code(connection, run)
    groups: dict[tuple[str | None, ...], list[int]] = defaultdict(list)
    for outcome in outcomes:
        target = targets.get(outcome.target_version, {})
        part = parts.get(outcome.position, {})
        team = part.get("team_id") or target.get("team")
        agent = None if team else sanitize(part.get("agent_id") or target.get("agent") or outcome.target)
        for eval_type in dict.fromkeys(check_class(check).eval_type for check in outcome.checks.split()):
            groups[eval_type, agent, team and sanitize(team), outcome.model].append(outcome.position)
    rows = [
        dict(zip(GROUP_KEYS, key, strict=True), run=run.seq, number=number, created_at=run.finished_at)
        | {"size": len(positions), "members": fingerprint(f"{run.plan} {positions}"), "positions": positions}
        for number, (key, positions) in enumerate(groups.items())
    ]
    insert_new(connection, eval_groups, rows)


def _groups_of(connection: Connection, seqs: Collection[int]) -> dict[tuple[int, int], Any]:
    return {(row.run, row.number): row for row in connection.execute(select(eval_groups).where(c.run.in_(seqs)))}


def _ref(group: Any, position: int) -> EvalRef:
    return EvalRef(group.run, position, *(getattr(group, key) for key in GROUP_KEYS))


def find_eval(connection: Connection, run: Run, position: int, eval_type: str) -> EvalRef | None:
    """The row of this type for one case of a run, if it has one."""
    groups = _groups_of(connection, [run.seq]).values()
    return next((_ref(g, position) for g in groups if g.eval_type == eval_type and position in g.positions), None)


def count_evals(connection: Connection, wanted: EvalFilter) -> int:
    """How many rows pass the filter."""
    return int(connection.scalar(select(func.sum(c.size)).where(*wanted.conditions())) or 0)


def _page_by_name(
    connection: Connection, wanted: EvalFilter, *, descending: bool, offset: int, limit: int
) -> list[EvalRef]:
    # Most runs repeat the groups of the run before, so one group stands for all that have the same members.
    alike = select(func.count().label("groups"), func.max(c.run * KEY_BASE + c.number).label("key"))
    kinds = alike.where(*wanted.conditions()).group_by(c.members).subquery()
    stands_for_them = and_(c.run == kinds.c.key // KEY_BASE, c.number == kinds.c.key % KEY_BASE)
    samples = select(runs.c.plan, c.members, kinds.c.groups, c.positions).join_from(kinds, eval_groups, stands_for_them)
    counts = {}
    plans: dict[str, dict[str, set[int]]] = defaultdict(dict)
    for plan, members, count, positions in connection.execute(samples.join(runs, runs.c.seq == c.run)):
        counts[members] = count
        plans[plan][members] = set(positions)
    planned = select(plan_cases.c.name, plan_cases.c.plan, plan_cases.c.position).where(plan_cases.c.plan.in_(plans))
    entries = sorted(connection.execute(planned).all(), key=itemgetter(0), reverse=descending)

    @cache
    def groups(members: frozenset[str], skipped: int, taken: int) -> Sequence[Any]:
        query = select(c.run, c.members, *(c[key] for key in GROUP_KEYS)).where(c.members.in_(members))
        order = [key.desc() if descending else key.asc() for key in (c.run, c.number)]
        return connection.execute(query.where(*wanted.conditions()).order_by(*order).offset(skipped).limit(taken)).all()

    page: list[EvalRef] = []
    for _, named in groupby(entries, key=itemgetter(0)):
        position_in = {members: at for _, plan, at in named for members, held in plans[plan].items() if at in held}
        size = sum(map(counts.__getitem__, position_in))
        if offset < size:
            found = groups(frozenset(position_in), offset, min(size - offset, limit - len(page)))
            page += [_ref(group, position_in[group.members]) for group in found]
        if len(page) == limit:
            break
        offset = max(offset - size, 0)
    return page


def page_of_evals(
    connection: Connection, wanted: EvalFilter, *, sort_by: SortKey, descending: bool, offset: int, limit: int
) -> list[EvalRef]:
    """One page of the rows that pass the filter."""
    if sort_by == "name":
        return _page_by_name(connection, wanted, descending=descending, offset=offset, limit=limit)
    # The two databases put NULL at different ends.
    first = c.created_at if sort_by in ("created_at", "updated_at") else func.coalesce(c[sort_by], "")
    order = [key.desc() if descending else key.asc() for key in (first, c.run, c.number)]
    # No group is empty, so the page ends within this many.
    query = select(c.run, c.number, c.size).where(*wanted.conditions()).order_by(*order).limit(offset + limit)
    slices = []
    for run, number, size in connection.execute(query).all():
        if offset < size and limit:
            taken = min(size - offset, limit)
            slices.append(((run, number), slice(offset, offset + taken)))
            limit -= taken
        offset = max(offset - size, 0)
    groups = _groups_of(connection, {run for (run, _), _ in slices})
    return [
        _ref(groups[key], position)
        for key, part in slices
        for position in sorted(groups[key].positions, reverse=descending)[part]
    ]
