"""Fills a database with a long, made-up history of one suite, whose cases are `case-1`, `case-2` and so on.

A few runs are stored by evald's own code, and the database copies them, which is many times quicker.
"""

import argparse
import math
import random
import uuid
from dataclasses import replace
from datetime import timedelta

from sqlalchemy import func, insert, select, update

from evald.alerts.events import NotifyContext
from evald.alerts.finish import AlertRules, finish_run
from evald.clock import utc_now
from evald.config.case import CaseConfig
from evald.records.results import Outcome
from evald.records.runs import RunOptions, RunRequest
from evald.records.transcript import ToolCall, Transcript, Usage
from evald.records.trials import Trial, Verdict
from evald.store import tables
from evald.store.database import Database
from evald.store.plans import Plan, store_target_definition
from evald.store.queue import start_in_foreground
from evald.store.results import PlacedTrial, add_results

ORIGINALS = 2
INTERVAL = timedelta(minutes=10)
# In the last run the model is another, and every case whose number is a multiple of this fails.
BROKEN_EVERY = 10
FAILURE_RATE = 0.01


def case_keys(number):
    """A case's keys, as a suite's file would give them."""
    return {
        "name": f"case-{number}",
        "input": f"Where is order {number}?",
        "tags": ["smoke" if number % 5 == 0 else "release"],
        "expected_tool_call_arguments": {"find_order": [{"id": number}]},
        "max_seconds": 30,
    }


def _result(position, case, target_version, *, model, passed, seconds, now):
    number = position + 1
    call = ToolCall("find_order", {"id": number if passed else str(number)}, result='{"state": "shipped"}')
    transcript = Transcript(f"Order {number} has shipped, and should arrive on Tuesday.", [call], model, Usage(420, 35))
    reason = None if passed else f'find_order: id: expected {number}, got "{number}"'
    detail = {} if passed else {"missing": [], "unexpected": [], "forbidden": [], "wrong_arguments": ["find_order"]}
    verdicts = [
        Verdict("tools", passed, reason or "the tool calls are as expected", detail=detail),
        Verdict("performance", True, "within its limits"),
    ]
    shared = {"status": "pass" if passed else "fail", "reason": reason, "duration_seconds": seconds, "attempts": 1}
    trial = Trial(number=1, trial_id=f"t{number}", started_at=now, transcript=transcript, verdicts=verdicts, **shared)
    outcome = Outcome(
        position=position,
        name=case.name,
        case_version=case.version,
        finding="healthy" if passed else "failing",
        record="P" if passed else "F",
        trials=1,
        trials_passed=int(passed),
        target="agent",
        target_version=target_version,
        model=model,
        checks=" ".join(check.name for check in case.checks),
        input_tokens=420,
        output_tokens=35,
        shown_trial=1,
        **shared,
    )
    return PlacedTrial(position, case.version, target_version, trial), outcome


def _store_run(connection, request, plan, *, now, model="model-v1", fails):
    run = start_in_foreground(connection, request, plan, now=now)
    version = store_target_definition(connection, {"type": "http", "url": "http://agent.test/run"})
    chance = random.Random(run.seq)
    results = [
        _result(at, case, version, model=model, passed=not fails(at + 1), seconds=chance.uniform(0.5, 2), now=now)
        for at, case in enumerate(plan.cases)
    ]
    add_results(connection, run, *zip(*results, strict=True))
    return finish_run(
        connection, run, AlertRules(notify_context=NotifyContext([], "http://evald.test")), now=now + INTERVAL / 10
    )


def _copy_runs(connection, originals, count):
    runs = tables.runs
    seqs = [run.seq for run in originals]
    rows = [row._asdict() for row in connection.execute(select(runs).where(runs.c.seq.in_(seqs)).order_by(runs.c.seq))]
    copies = []
    for index in range(count):
        row = rows[index % len(rows)]
        shift = INTERVAL * (index // len(rows) + 1) * len(rows)
        times = {key: row[key] + shift for key in ("queued_at", "started_at", "finished_at")}
        # `job_id` tells the statements below whose copy this is.
        copies.append(
            {k: v for k, v in row.items() if k != "seq"} | times | {"id": str(uuid.uuid4()), "job_id": row["seq"]}
        )
    connection.execute(insert(runs), copies)
    for table in (tables.trials, tables.results, tables.eval_groups):
        own = {"run": runs.c.seq, "created_at": runs.c.finished_at, "started_at": runs.c.started_at}
        copied = select(*(own.get(column.name, column) for column in table.c)).where(runs.c.seq > seqs[-1])
        ordered = copied.join_from(runs, table, table.c.run == runs.c.job_id).order_by(
            runs.c.seq, *list(table.primary_key)[1:]
        )
        connection.execute(insert(table).from_select(table.c.keys(), ordered))
    connection.execute(update(runs).where(runs.c.seq > seqs[-1]).values(job_id=None))


def seed_history(database_url, *, trials, suite="suite", environment="test", cases=50, break_last_run=False):
    """Store `trials` trials, rounded up to whole runs of `cases` cases, ending now. Returns how many the database has.

    One result in a hundred fails, but for the last run's. With `break_last_run`, that run opens incidents.
    /metrics counts only the runs that aren't copies.
    """
    count = math.ceil(trials / cases)
    chance = random.Random(1)
    plan = Plan([CaseConfig.model_validate(case_keys(number)) for number in range(1, cases + 1)])
    request = RunRequest(suite=suite, environment=environment, trigger="schedule", options=RunOptions(trials=1))
    quiet = replace(request, options=RunOptions(trials=1, notify=False))
    now = utc_now()
    with Database.open(database_url) as database:
        with database.writing() as connection:
            originals = [
                _store_run(
                    connection, quiet, plan, now=now - INTERVAL * age, fails=lambda _: chance.random() < FAILURE_RATE
                )
                for age in range(count, 1, -1)[:ORIGINALS]
            ]
            if count - 1 > len(originals):
                _copy_runs(connection, originals, count - 1 - len(originals))
            model = "model-v2" if break_last_run else "model-v1"
            _store_run(
                connection,
                request,
                plan,
                now=now - INTERVAL,
                model=model,
                fails=lambda n: break_last_run and n % BROKEN_EVERY == 0,
            )
        with database.writing() as connection:
            if not database.file:
                connection.exec_driver_sql("ANALYZE")  # as autovacuum would have done by now
            return connection.scalar(select(func.count()).select_from(tables.trials))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database_url")
    parser.add_argument("--trials", type=int, default=1_000_000)
    parser.add_argument("--cases", type=int, default=50)
    parser.add_argument("--suite", default="suite")
    parser.add_argument("--environment", default="test")
    print(f"{seed_history(**vars(parser.parse_args())):,} trials are stored.")
