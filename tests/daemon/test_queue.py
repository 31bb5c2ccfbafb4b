import asyncio
from types import SimpleNamespace

import pytest
from sqlalchemy import select, text

from evald.alerts.events import NotifyContext
from evald.clock import utc_now
from evald.daemon import worker
from evald.records.runs import RunRequest
from evald.store import queue
from evald.store.database import DatabaseUnavailable
from evald.store.finish import cancel_run, finish_run
from evald.store.plans import Plan
from evald.store.sql import lock
from evald.store.tables import runs
from evald.transport.http import HttpClient
from tests.support.daemons import stored_run
from tests.support.servers import answer
from tests.support.workspace import case


def enqueue(connection, environment="test", cases=()):
    request = RunRequest(suite="suite", environment=environment, trigger="api")
    return queue.enqueue(connection, request, Plan(cases), now=utc_now())


def test_a_cancelled_run_and_a_busy_environment_hold_up_no_other(on_both):
    with on_both.database() as database, database.writing() as connection:
        me, now = queue.join(connection), utc_now()
        first, cancelled, third, other = (enqueue(connection, name) for name in "aaab")
        cancel_run(connection, cancelled, now=now)
        taken = [queue.claim_next(connection, me, now=now) for _ in range(3)]
        assert [run and run.id for run in taken] == [first.id, other.id, None]

        finish_run(connection, taken[0], None, now=now)

        assert queue.claim_next(connection, me, now=now).id == third.id


def test_the_jobs_are_not_searched_while_every_waiting_runs_environment_is_busy(on_postgres):
    scans = text("SELECT seq_scan + idx_scan FROM pg_stat_xact_user_tables WHERE relname = 'procrastinate_jobs'")
    with on_postgres.database() as database, database.writing() as connection:
        me = queue.join(connection)
        enqueue(connection), enqueue(connection)
        assert queue.claim_next(connection, me, now=utc_now())
        before = connection.scalar(scans)

        assert queue.claim_next(connection, me, now=utc_now()) is None

        assert connection.scalar(scans) == before > 0


def test_the_sweep_ends_a_silent_transaction_that_holds_a_lock_and_spares_one_that_only_reads(on_postgres):
    with on_postgres.database() as database, database.reading() as reader:
        reader.execute(select(runs))
        with pytest.raises(DatabaseUnavailable), database.writing() as holder:
            lock(holder, "schedules")
            with database.writing() as sweeper:
                queue.jobs_of(sweeper).end_frozen_transactions(0)
                sweeper.exec_driver_sql("SET LOCAL lock_timeout = '60s'")
                lock(sweeper, "schedules")

        assert reader.scalar(select(1)) == 1


def test_a_claim_that_commits_behind_its_workers_back_is_found_and_run(on_both, new_server, monkeypatch):
    monkeypatch.setattr(worker, "RECHECK_SECONDS", 0)
    on_both.configure(new_server(answer("ok", "t")).url)
    on_both.suite([case("a")])
    project = on_both.load()
    config = SimpleNamespace(project=project, notify_context=NotifyContext(project.channels, "http://evald.test"))

    async def scene(database):
        async with HttpClient() as http:
            ended = asyncio.Event()
            working = worker.Worker(config, database, http, ended=[ended])
            await working.take_runs()
            with database.writing() as connection:
                enqueue(connection, cases=project.suites["suite"].cases)
                run = queue.claim_next(connection, working._id, now=utc_now())
            await working.take_runs()
            await asyncio.wait_for(ended.wait(), 60)
            return run

    with on_both.database() as database:
        run = asyncio.run(scene(database))

    assert stored_run(on_both, run.id).summary["status"] == "PASS"
