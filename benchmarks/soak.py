"""Puts thousands of runs through one daemon, and watches its memory, file descriptors and children.

python -m benchmarks.soak [--runs 5000] [--postgres]

Of every 20 runs, one starts a Python agent and two hooks, and one flips a case, which sends an alert.
"""

import argparse
import contextlib
import itertools
import json
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.support.postgres import Postgres
from tests.support.servers import Server, answer
from tests.support.workspace import Workspace, case

ROUND = ["child", "flipping", *["plain"] * 18]
SAMPLES = 10
# From the second sample, by which caches and pools have filled, to the last.
ALLOWED_GROWTH = {"memory_mb": 8, "descriptors": 8, "children": 0}


def configure(workspace, target, receiver):
    """Write one suite for each kind of run in a round."""
    hooks = {"setup": {"command": ["true"]}, "teardown": {"command": ["true"]}}
    environments = {
        "remote": {"targets": {"agent": {"type": "http", "url": target.url}}},
        "local": {"targets": {"agent": {"type": "python", "object": "agent:answer"}}, **hooks},
    }
    notify = [{"name": "ops", "type": "webhook", "url": receiver.url}]
    workspace.write("config/evald.yaml", {"environments": environments, "notify": notify})
    workspace.write("config/agent.py", f"def answer(text):\n    return {answer('ok', 't')!r}\n")
    cases = [case(f"case-{number}") for number in range(3)]
    workspace.suite(cases, name="plain", environment="remote")
    workspace.suite(cases, name="child", environment="local")
    workspace.suite([case("flip")], name="flipping", environment="remote", confirm=False)


def sample(process, runs_done):
    """What the daemon's process holds at this moment."""
    return {
        "runs": runs_done,
        "memory_mb": round(process.memory_info().rss / 2**20, 1),
        "descriptors": process.num_fds(),
        "children": len(process.children(recursive=True)),
        "threads": process.num_threads(),
    }


def soak(workspace, runs):
    """Execute the runs. Returns the samples that were taken along the way, and the totals."""
    flips = itertools.cycle([answer("ok"), answer("ok", "t")])
    target = Server(lambda request: next(flips) if request.json["case"] == "flip" else answer("ok", "t"))
    receiver = Server()
    configure(workspace, target, receiver)
    daemon = workspace.serve()
    process = psutil.Process(daemon.process.pid)
    samples = []
    done = 0
    started = time.monotonic()
    cpu_before = sum(process.cpu_times()[:2])
    while done < runs:
        ids = [daemon.start_run(suite) for suite in ROUND]
        for run_id in (ids[0], ids[-1]):  # the last of each environment
            assert daemon.ended(run_id)["summary"]["status"] == "PASS"
        done += len(ROUND)
        if done >= (len(samples) + 1) * runs / SAMPLES:
            samples.append(sample(process, done))
            print(json.dumps(samples[-1]), flush=True)
    totals = {
        "runs_finished": len(daemon.logged("run.finished")),
        "alerts": len(receiver.requests),
        "seconds": round(time.monotonic() - started),
        "daemon_cpu_ms_per_run": round((sum(process.cpu_times()[:2]) - cpu_before) / done * 1000, 1),
    }
    assert daemon.stop() == 0
    if stored := sum(file.stat().st_size for file in workspace.folder.glob(".evald/evald.db*")):
        totals["database_bytes_per_run"] = stored // done
    return samples, totals


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5000)
    parser.add_argument("--postgres", action="store_true")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        url = stack.enter_context(Postgres(durable=True)).new_database() if options.postgres else None
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        samples, totals = soak(stack.enter_context(contextlib.closing(Workspace(folder, url))), options.runs)
    baseline = samples[1] if len(samples) > 1 else samples[0]
    growth = {key: round(samples[-1][key] - baseline[key], 1) for key in ALLOWED_GROWTH}
    flat = all(growth[key] <= allowed for key, allowed in ALLOWED_GROWTH.items())
    print(json.dumps({**totals, "growth": growth, "flat": flat}))
    sys.exit(not flat)


if __name__ == "__main__":
    main()
