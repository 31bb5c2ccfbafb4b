"""Runs `Case`s one after another, in this process and on one event loop."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypedDict, Unpack

from evald.evals.base import check_db, run_id_of
from evald.evals.blocking import blocking
from evald.evals.case import DEFAULT_TIMEOUT_SECONDS, Case, CaseResult, SuiteResult
from evald.evals.errors import WrongType
from evald.evals.one_case import CaseRun
from evald.report.observer import Observer

SUITE_NAME = "cases"


class Hooks(TypedDict, total=False):
    on_case_start: Callable[[Case], object] | None
    on_case_end: Callable[[Case, CaseResult], object] | None
    # Gets each of Agno's streamed events.
    on_run_event: Callable[[Case, Any], object] | None


class Options(Hooks, total=False):
    tag: str | None
    name: str | None
    default_timeout: float
    judge_model: Any
    db: Any


def select(cases: Sequence[Case], *, tags: Collection[str], names: Collection[str]) -> list[Case]:
    if not isinstance(cases, Sequence) or not all(hasattr(case, "expected_tool_calls") for case in cases):
        raise WrongType("`cases` should be a list or a tuple of Case.")

    def tags_of(case: Case) -> Sequence[str]:
        # `tags=("smoke")` lacks its comma, and is a text.
        return [case.tags] if isinstance(case.tags, str) else case.tags

    named = [case for case in cases if not names or case.name in names]
    return [case for case in named if not tags or any(tag in tags for tag in tags_of(case))]


async def run_all(runs: Sequence[CaseRun], *, db: Any, hooks: Hooks, observer: Observer) -> SuiteResult:
    """After a run that was cancelled, the rest are reported as skipped."""
    await asyncio.to_thread(check_db, db)
    cancelled = False
    for position, run in enumerate(runs):
        if not cancelled:
            observer.trial_started(run.checks, 1)
            run.tell("on_case_start", hooks.get("on_case_start"))
            await run.run(observer.on_event, hooks.get("on_run_event"))
            cancelled = run.was_cancelled
        run.update_result()
        run.tell("on_case_end", hooks.get("on_case_end"), run.result)
        run.update_result()
        observer.case_stored(run.graded().result(position))
    suite = SuiteResult([run.result for run in runs])
    if db is not None and runs:
        graded = [run.graded() for run in runs]
        suite.run_id = await asyncio.to_thread(run_id_of, db, graded, name=SUITE_NAME, made_by="run_cases")
    return suite


async def arun_cases(
    cases: Sequence[Case],
    *,
    tag: str | None = None,
    name: str | None = None,
    default_timeout: float = DEFAULT_TIMEOUT_SECONDS,
    judge_model: Any = None,
    db: Any = None,
    **hooks: Unpack[Hooks],
) -> SuiteResult:
    """Prints nothing. A selection of no cases has the status FAIL."""
    if unknown := hooks.keys() - Hooks.__annotations__:
        raise WrongType(f"run_cases() has no argument `{min(unknown)}`.")
    selected = select(cases, tags=[] if tag is None else [tag], names=[] if name is None else [name])
    runs = [CaseRun(case, default_timeout=default_timeout, judge_model=judge_model) for case in selected]
    return await run_all(runs, db=db, hooks=hooks, observer=Observer())


def run_cases(cases: Sequence[Case], **options: Unpack[Options]) -> SuiteResult:
    """Takes the arguments of `arun_cases`."""
    return blocking(arun_cases(cases, **options))
