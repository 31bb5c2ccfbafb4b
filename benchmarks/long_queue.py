"""What it costs a worker on PostgreSQL to take a run, when thousands wait.

python -m benchmarks.long_queue [--runs 10000] [--environments 1]
"""

import argparse
import asyncio
import contextlib

from sqlalchemy import text

from benchmarks.many_suites import measured
from evald.alerts.finish import finish_run
from evald.clock import utc_now
from evald.records.runs import RunRequest
from evald.store import queue
from evald.store.database import Database
from evald.store.job_dispatch import JobDispatcher
from evald.store.plans import Plan
from evald.store.tables import runs
from tests.support.postgres import Postgres


def enqueue(connection, environment):
    """Queue one run with no cases."""
    request = RunRequest(suite="suite", environment=environment, trigger="api")
    return queue.enqueue(connection, request, Plan([]), now=utc_now())


def enqueue_many(connection, environment, count):
    """Queue `count` runs. All but the first are copied in one statement, which is far quicker."""
    first = enqueue(connection, environment)
    same = ", ".join(f'"{column.name}"' for column in runs.columns if column.name not in ("seq", "id", "job_id"))
    copying = f"""
        WITH copies AS (
            INSERT INTO procrastinate_jobs (queue_name, task_name, lock, args)
            SELECT queue_name, task_name, lock, jsonb_build_object('run_id', gen_random_uuid())
            FROM procrastinate_jobs, generate_series(2, :count) WHERE id = :job RETURNING id, args
        )
        INSERT INTO {runs.name} (id, job_id, {same})
        SELECT args->>'run_id', copies.id, {same} FROM copies, {runs.name} WHERE seq = :seq ORDER BY copies.id"""
    connection.execute(text(copying), {"count": count, "job": first.job_id, "seq": first.seq})


async def measure(database, server, environments):
    """Measure one worker in front of the crowded environments, and end the runs that it took."""
    async with contextlib.aclosing(JobDispatcher(database)) as dispatcher:
        await dispatcher.release_orphans([])  # It connects and registers, which isn't what is measured.
        with measured("take the first of each environment", server):
            firsts = [await dispatcher.claim_next() for _ in range(environments)]
        with measured("find every environment busy", server):
            assert await dispatcher.claim_next() is None
        await database.write(enqueue, "quiet")
        with measured("take another environment's run from behind them", server):
            other = await dispatcher.claim_next()
        for run in (*firsts, other):
            await database.write(finish_run, run, None, now=utc_now())
            await dispatcher.acknowledge(run)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--environments", type=int, default=1)
    options = parser.parse_args()
    with Postgres() as server, Database.open(server.new_database()) as database:
        with database.writing() as connection:
            for number in range(options.environments):
                enqueue_many(connection, f"crowded-{number}", options.runs // options.environments)
        # A burst is there before autovacuum has counted it, and the plans differ.
        print("before ANALYZE")
        asyncio.run(measure(database, server, options.environments))
        with database.writing() as connection:
            connection.exec_driver_sql("ANALYZE")
        print("after ANALYZE")
        asyncio.run(measure(database, server, options.environments))


if __name__ == "__main__":
    main()
