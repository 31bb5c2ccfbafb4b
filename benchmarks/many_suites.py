"""What grows with the number of suites: reading the config, watching it, and a slot that all of them share.

python -m benchmarks.many_suites [--suites 10000]
"""

import argparse
import asyncio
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
from evald.store import schedules
from evald.store.job_dispatch import JobDispatcher
from tests.support.postgres import Postgres
from tests.support.workspace import Workspace, case

ENVIRONMENTS = 20
CASES = 10


def server_cpu_seconds(server):
    """Of all the processes of a `Postgres`, because a worker uses several connections."""
    postmaster = psutil.Process(server.pid)
    seconds = sum(postmaster.cpu_times()[:4])  # with the children that have ended
    for child in postmaster.children():
        with contextlib.suppress(psutil.NoSuchProcess):
            seconds += sum(child.cpu_times()[:2])
    return seconds


@contextlib.contextmanager
def measured(what, server=None):
    """Print the CPU seconds that the block costs this process and the server, its duration, and the memory it adds."""
    process = psutil.Process()
    memory = process.memory_info().rss
    server_cpu = server_cpu_seconds(server) if server else None
    cpu = time.process_time()
    started = time.monotonic()
    yield
    figures = {
        "what": what,
        "seconds": round(time.monotonic() - started, 2),
        "cpu_seconds": round(time.process_time() - cpu, 2),
        "more_mb": (process.memory_info().rss - memory) >> 20,
    }
    if server:
        figures["server_cpu_seconds"] = round(server_cpu_seconds(server) - server_cpu, 2)
    print(json.dumps(figures), flush=True)


def write_config(workspace, count):
    """Write `count` daily suites, spread over the environments."""
    environment = {"targets": {"agent": {"type": "http", "url": "http://127.0.0.1:9"}}}
    environments = {f"e{number}": environment for number in range(ENVIRONMENTS)}
    workspace.write("config/evald.yaml", json.dumps({"environments": environments}))
    for number in range(count):
        suite = {"environment": f"e{number % ENVIRONMENTS}", "schedules": [{"cron": "@daily"}]}
        suite["cases"] = [case(f"case-{number}-{each}") for each in range(CASES)]
        workspace.write(f"config/suites/s{number}.yaml", json.dumps(suite))


async def measure_taking(database, server):
    """Measure one worker that takes a run of each environment."""
    async with contextlib.aclosing(JobDispatcher(database)) as dispatcher:
        with measured(f"take {ENVIRONMENTS} runs", server):
            for _ in range(ENVIRONMENTS):
                assert await dispatcher.claim_next()
        with measured("find every environment busy, 10 times", server):
            for _ in range(10):
                assert await dispatcher.claim_next() is None


def measure(workspace, server):
    """Measure each step, from reading the config to taking the runs."""
    with measured("read the config"):
        project = workspace.load(everything=True)
    watched = ConfigWatcher(project.folder / "evald.yaml", project)
    with measured("look for changes, 30 times"):
        for _ in range(30):
            watched.signature()
    due = [schedules.DueSchedule(suite, suite.settings.schedules[0]) for suite in project.suites.values()]
    now = utc_now()
    with workspace.database() as database:
        with database.writing() as connection:
            schedules.register(connection, project.suites.values(), now=now - timedelta(days=1))
        with measured("queue a first run of each", server):
            for start in range(0, len(due), SLOTS_PER_COMMIT):
                with database.writing() as connection:
                    assert schedules.fire_all(connection, due[start : start + SLOTS_PER_COMMIT], now=now)
        with database.writing() as connection:
            connection.exec_driver_sql("ANALYZE")
        asyncio.run(measure_taking(database, server))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suites", type=int, default=10_000)
    count = parser.parse_args().suites
    with Postgres(durable=True) as server, tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(Path(folder), server.new_database())
        write_config(workspace, count)
        measure(workspace, server)


if __name__ == "__main__":
    main()
