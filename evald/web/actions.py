"""What the API and the pages both do."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import structlog
from fastapi import HTTPException
from sqlalchemy import Connection

from evald.clock import utc_now
from evald.config.suite import Schedule, Suite
from evald.records.runs import Run, RunOptions, RunRequest
from evald.redact import one_line, preview, storable
from evald.store import finish, queue, runs, schedules
from evald.store.plans import Plan
from evald.store.schedules import ScheduleState
from evald.suggestions import did_you_mean
from evald.web.context import AppContext

log = structlog.get_logger()
MAX_NAMES_IN_MESSAGE = 10


@dataclass(frozen=True, slots=True)
class ScheduleStatus:
    """A schedule, and whether it is in force."""

    suite: str
    schedule: Schedule
    override: bool | None
    enabled: bool
    next_run: datetime | None


def schedule_statuses(
    suite: Suite, states: dict[tuple[str, str], ScheduleState], *, now: datetime
) -> list[ScheduleStatus]:
    found = []
    for schedule in suite.settings.schedules:
        state, enabled = states.get((suite.name, schedule.key)), schedules.is_enabled(states, suite, schedule)
        next_run = schedule.times.next_after(now) if enabled else None
        found.append(ScheduleStatus(suite.name, schedule, state.enabled_override if state else None, enabled, next_run))
    return found


def next_run_of(switches: Sequence[ScheduleStatus]) -> datetime | None:
    return min((switch.next_run for switch in switches if switch.next_run), default=None)


def configured_suite(service: AppContext, name: str) -> Suite:
    suites = service.project().suites
    if name not in suites:
        raise HTTPException(404, f"There is no suite named {preview(name)}. {did_you_mean(name[:200], suites)}".strip())
    return suites[name]


def stored_run(connection: Connection, run_id: str) -> Run:
    if (run := runs.get_run(connection, run_id)) is None:
        raise HTTPException(
            404, f"There is no run {preview(run_id)}. Give its whole id. Retention may have removed it."
        )
    return run


def _listed(names: Sequence[str]) -> str:
    more = len(names) - MAX_NAMES_IN_MESSAGE
    return ", ".join(map(preview, names[:MAX_NAMES_IN_MESSAGE])) + (f" and {more} more" if more > 0 else "")


def _plan(suite: Suite, options: RunOptions) -> Plan:
    known = {case.name for case in suite.cases}
    if unknown := [name for name in options.names if name not in known]:
        raise HTTPException(422, f"`names`: the suite has no case named {_listed(unknown)}.")
    if not (cases := suite.select(tags=options.tags, names=options.names)):
        cause = f"`tags`: no selected case has any of {_listed(options.tags)}" if options.tags else "`suite` is empty"
        raise HTTPException(422, f"{cause}.")
    return Plan(cases)


def _asked(suite: str, tags: Sequence[str], names: Sequence[str], reason: str | None) -> object:
    return suite, set(map(storable, tags)), set(names), one_line(reason or "", queue.MAX_REASON_LENGTH)


def _repeated(run: Run, asked: object) -> Run:
    if _asked(run.suite, run.options.tags, run.options.names, run.reason) != asked:
        raise HTTPException(422, f"This Idempotency-Key was used for a different request, which made run {run.id}.")
    return run


def start_run(
    service: AppContext,
    suite_name: str,
    *,
    tags: Sequence[str] = (),
    names: Sequence[str] = (),
    reason: str | None = None,
    idempotency_key: str | None = None,
    from_page: bool = False,
) -> Run:
    asked = _asked(suite_name, tags, names, reason)
    key = storable(idempotency_key) if idempotency_key else None
    if key:
        # Before the config is consulted, since a reload may have removed what the first request selected.
        with service.database.reading() as connection:
            if earlier := runs.run_with_key(connection, key):
                return _repeated(earlier, asked)
    suite = configured_suite(service, suite_name)
    request = RunRequest(
        suite=suite.name,
        environment=suite.environment,
        trigger="manual" if from_page else "api",
        options=RunOptions(tags=[storable(tag) for tag in tags], names=names, trials=suite.settings.trials),
        reason=reason,
        idempotency_key=key,
    )
    plan = _plan(suite, request.options)
    with service.database.writing() as connection:
        run = queue.enqueue(connection, request, plan, now=utc_now())
    service.wake_worker()
    return _repeated(run, asked) if key else run


def cancel_run(service: AppContext, run_id: str) -> Run:
    with service.database.writing() as connection:
        run = finish.cancel_run(connection, stored_run(connection, run_id), now=utc_now())
    log.info("run.cancel_requested", run_id=run.id, state=run.state)
    service.wake_worker()
    return run


def switch_schedule(service: AppContext, suite_name: str, key: str, enabled: bool | None) -> ScheduleStatus:
    """None hands the choice back to the file."""
    suite, now = configured_suite(service, suite_name), utc_now()
    keys = [schedule.key for schedule in suite.settings.schedules]
    if key not in keys:
        raise HTTPException(404, f"`key`: the suite has no schedule {preview(key)}. It has {_listed(keys) or 'none'}.")
    with service.database.writing() as connection:
        schedules.override(connection, suite.name, key, enabled, now=now)
        states = schedules.schedule_states(connection)
    log.info("schedule.switched", suite=suite.name, schedule=key, enabled=enabled)
    return schedule_statuses(suite, states, now=now)[keys.index(key)]
