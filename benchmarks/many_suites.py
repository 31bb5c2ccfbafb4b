"""What grows with the number of suites: reading the config, watching it, and a slot that all of them share.

python -m benchmarks.many_suites [--suites 10000]
"""

import argparse
import contextlib
import json
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import psutil

from evald.clock import utc_now
from evald.daemon.config_files import ConfigWatcher
from evald.daemon.scheduler import SLOTS_PER_COMMIT
from evald.store import queue, schedules
from tests.support.postgres import Postgres
from tests.support.workspace import Workspace, case

ENVIRONMENTS = 20
CASES = 10


@contextlib.contextmanager
def measured(what, connection=None):
    """CPU seconds of this process, and of the server's end of the connection."""
    processes = [psutil.Process()]
    if connection:
        processes.append(psutil.Process(connection.connection.driver_connection.info.backend_pid))
    before = [sum(process.cpu_times()[:2]) for process in processes]
    started, memory = time.monotonic(), processes[0].memory_info().rss
    yield
    used = [round(sum(process.cpu_times()[:2]) - then, 2) for process, then in zip(processes, before, strict=True)]
    figures = dict(zip(("cpu_seconds", "server_cpu_seconds"), used, strict=False))
    figures |= {"seconds": round(time.monotonic() - started, 2)}
    print(json.dumps({"what": what, **figures, "more_mb": (processes[0].memory_info().rss - memory) >> 20}), flush=True)


def write_config(workspace, count):
    environment = {"targets": {"agent": {"type": "http", "url": "http://127.0.0.1:9"}}}
    environments = {f"e{number}": environment for number in range(ENVIRONMENTS)}
    workspace.write("config/evald.yaml", json.dumps({"environments": environments}))
    for number in range(count):
        suite = {"environment": f"e{number % ENVIRONMENTS}", "schedules": [{"cron": "@daily"}]}
        suite["cases"] = [case(f"case-{number}-{each}") for each in range(CASES)]
        workspace.write(f"config/suites/s{number}.yaml", json.dumps(suite))


def measure(workspace):
    with measured("read the config"):
        project = workspace.load(everything=True)
    watched = ConfigWatcher(project.folder / "evald.yaml", project)
    with measured("look for changes, 30 times"):
        for _ in range(30):
            watched.look()
    due, now = [(suite, suite.settings.schedules[0]) for suite in project.suites.values()], utc_now()
    with workspace.database() as database:
        with database.writing() as connection:
            schedules.register(connection, project.suites.values(), now=now - timedelta(days=1))
            worker = queue.join(connection)
        # The pool hands the same connection out again.
        with database.reading() as connection:
            queueing = contextlib.ExitStack()
            queueing.enter_context(measured("queue a first run of each", connection))
        with queueing:
            for start in range(0, len(due), SLOTS_PER_COMMIT):
                with database.writing() as connection:
                    assert schedules.fire_all(connection, due[start : start + SLOTS_PER_COMMIT], now=now)
        with database.writing() as connection:
            connection.exec_driver_sql("ANALYZE")
            with measured(f"take {ENVIRONMENTS} runs", connection):
                assert all(queue.claim_next(connection, worker, now=now) for _ in range(ENVIRONMENTS))
        with database.writing() as connection, measured("find every environment busy, 10 times", connection):
            assert not any(queue.claim_next(connection, worker, now=now) for _ in range(10))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suites", type=int, default=10_000)
    count = parser.parse_args().suites
    with Postgres(durable=True) as server, tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(Path(folder), server.new_database())
        write_config(workspace, count)
        measure(workspace)


if __name__ == "__main__":
    main()
