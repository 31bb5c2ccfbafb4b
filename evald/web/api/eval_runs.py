"""Results in the shape, and with the filters, of Agno's AgentOS."""

import re
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, Literal, get_args

from fastapi import APIRouter, HTTPException, Query
from sqlalchemy import Connection

from evald.checks.base import EvalType
from evald.redact import preview
from evald.store import eval_groups, listings, runs
from evald.store.eval_groups import EvalFilter, EvalRef, SortKey
from evald.store.plans import case_definitions
from evald.web.api.agno_rows import EvalRun, EvalRunSource, eval_row
from evald.web.api.paging import Paged
from evald.web.api.schemas import Page
from evald.web.context import AppContextDep

router = APIRouter(tags=["eval-runs"])
EVAL_ID = re.compile(r"(?P<run>[^.]+)\.(?P<position>[0-9]{1,9})\.(?P<type>\w+)")


def _rows(connection: Connection, refs: Sequence[EvalRef]) -> list[EvalRun]:
    positions = defaultdict(set)
    for ref in refs:
        positions[ref.run].add(ref.position)
    by_seq = runs.runs_by_seq(connection, positions)
    results = {seq: listings.representative_results(connection, run, positions[seq]) for seq, run in by_seq.items()}
    versions = [result.outcome.case_version for each in results.values() for result in each.values()]
    definitions = case_definitions(connection, versions)
    rows = []
    for ref in refs:
        # Retention may have taken the run since the page was chosen.
        if result := results.get(ref.run, {}).get(ref.position):
            times = listings.answer_times(connection, ref.run, ref.position) if ref.eval_type == "performance" else []
            definition = definitions.get(result.outcome.case_version, {})
            rows.append(eval_row(ref, EvalRunSource(by_seq[ref.run], result, definition, times)))
    return rows


def _find(connection: Connection, eval_run_id: str) -> EvalRef | None:
    parts = EVAL_ID.fullmatch(eval_run_id)
    if parts is None:
        return None
    run = runs.get_run(connection, parts["run"])
    if run is None:
        return None
    return eval_groups.find_eval(connection, run, int(parts["position"]), parts["type"])


def _eval_types(text: str) -> list[str]:
    named = [name.strip() for name in text.split(",") if name.strip()]
    if unknown := [name for name in named if name not in get_args(EvalType)]:
        valid = ", ".join(sorted(get_args(EvalType)))
        raise HTTPException(422, f"Invalid eval_type in `eval_types`: {preview(unknown[0])}. Valid types: {valid}")
    return list(set(named))


@router.get("/eval-runs")
def list_eval_runs(
    service: AppContextDep,
    paging: Paged,
    agent_id: str = "",
    team_id: str = "",
    workflow_id: Annotated[str, Query(description="evald tests no workflows, so nothing matches.")] = "",
    model_id: str = "",
    type: Literal["agent", "team", "workflow"] | None = None,
    eval_types: Annotated[str, Query(description=f"Comma-separated: {', '.join(get_args(EvalType))}.")] = "",
    sort_by: SortKey = "created_at",
    sort_order: Literal["asc", "desc"] = "desc",
) -> Page[EvalRun]:
    """One row for each case and kind of check, of every run that has ended."""
    began = time.monotonic()
    component = "workflow" if workflow_id else type
    wanted = EvalFilter(
        agent_id=agent_id, team_id=team_id, model_id=model_id, component=component, eval_types=_eval_types(eval_types)
    )
    with service.database.reading() as connection:
        total = eval_groups.count_evals(connection, wanted)
        refs = eval_groups.page_of_evals(
            connection,
            wanted,
            sort_by=sort_by,
            descending=sort_order == "desc",
            offset=paging.offset,
            limit=paging.limit,
        )
        rows = _rows(connection, refs)
    milliseconds = round((time.monotonic() - began) * 1000, 1)
    return Page(data=rows, meta=paging.meta(total, search_time_ms=milliseconds))


@router.get("/eval-runs/{eval_run_id}")
def get_eval_run(service: AppContextDep, eval_run_id: str) -> EvalRun:
    """One row of /eval-runs."""
    with service.database.reading() as connection:
        ref = _find(connection, eval_run_id)
        rows = _rows(connection, [ref]) if ref else []
    if not rows:
        raise HTTPException(404, f"Eval run with id '{eval_run_id}' not found")
    return rows[0]
