"""What it costs a worker on PostgreSQL to take a run, when thousands wait.

python -m benchmarks.long_queue [--runs 10000] [--environments 1]
"""

import argparse

from sqlalchemy import text

from benchmarks.many_suites import measured
from evald.clock import utc_now
from evald.records.runs import RunRequest
from evald.store import queue
from evald.store.database import Database
from evald.store.finish import finish_run
from evald.store.plans import Plan
from evald.store.tables import runs
from tests.support.postgres import Postgres


def enqueue(connection, environment):
    request = RunRequest(suite="suite", environment=environment, trigger="api")
    return queue.enqueue(connection, request, Plan([]), now=utc_now())


def enqueue_many(connection, environment, count):
    """Copies the first in one statement, which is far quicker."""
    first = enqueue(connection, environment)
    same = ", ".join(f'"{column.name}"' for column in runs.columns if column.name not in ("seq", "id", "job_id"))
    copying = f"""
        WITH copies AS (
            INSERT INTO procrastinate_jobs (queue_name, task_name, lock, args)
            SELECT queue_name, task_name, lock, jsonb_build_object('run_id', gen_random_uuid())
            FROM procrastinate_jobs, generate_series(2, :count) WHERE id = :job RETURNING id, args
        )
        INSERT INTO runs (id, job_id, {same})
        SELECT args->>'run_id', copies.id, {same} FROM copies, runs WHERE seq = :seq ORDER BY copies.id"""
    connection.execute(text(copying), {"count": count, "job": first.job_id, "seq": first.seq})


def measure(connection, worker, environments):
    now = utc_now()
    with measured("take the first of each environment", connection):
        firsts = [queue.claim_next(connection, worker, now=now) for _ in range(environments)]
    with measured("find every environment busy", connection):
        assert queue.claim_next(connection, worker, now=now) is None
    enqueue(connection, "quiet")
    with measured("take another environment's run from behind them", connection):
        other = queue.claim_next(connection, worker, now=now)
    for run in (*firsts, other):
        finish_run(connection, run, None, now=now)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--environments", type=int, default=1)
    options = parser.parse_args()
    with Postgres() as server, Database.open(server.new_database()) as database:
        with database.writing() as connection:
            worker = queue.join(connection)
            for number in range(options.environments):
                enqueue_many(connection, f"crowded-{number}", options.runs // options.environments)
        # A burst is there before autovacuum has counted it, and the plans differ.
        for analyzed in (False, True):
            with database.writing() as connection:
                print("after ANALYZE" if analyzed else "before ANALYZE")
                if analyzed:
                    connection.exec_driver_sql("ANALYZE")
                measure(connection, worker, options.environments)


if __name__ == "__main__":
    main()
