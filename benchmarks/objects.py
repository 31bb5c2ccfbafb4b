"""The shop's pydantic-ai agent under evald, as an `object`, and under pydantic-evals. `make bench` runs this."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil

from tests.support.rig import RIG
from tests.support.waiting import free_port, is_listening, wait_for

CASES = 600
AT_ONCE = 32
REPLY_MS = 200
PEER_DRIVER = Path(__file__).resolve().parent / "peers/drivers/peer_pydantic_agent.py"


def _write_config(work, python):
    target = {"type": "python", "object": "shop.on_pydantic_ai:agent", "python": str(python), "path": str(RIG)}
    config = {"environments": {"bench": {"targets": {"agent": {**target, "concurrency": AT_ONCE}}}}}
    cases = [
        {
            "name": f"order-{number}",
            "input": f"Where is order {number}?",
            "expected_tool_calls": [{"name": "get_order", "arguments": {"order_id": number}}],
            "output": {"contains": "shipped"},
        }
        for number in range(1000, 1000 + CASES)
    ]
    (work / "config/suites").mkdir(parents=True)
    (work / "config/evald.yaml").write_text(json.dumps(config))
    (work / "config/suites/bench.yaml").write_text(json.dumps({"target": "agent", "cases": cases}))


def _resident_mb(process):
    """Of the process and all that it started. Pages that they share count for each."""
    total = 0
    with suppress(psutil.Error):
        for each in (process, *process.children(recursive=True)):
            total += each.memory_info().rss
    return total / 2**20


def measure(command, model_url, python):
    """The seconds and peak MB of one whole command. It must pass, and must have run every case's tool once."""
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        _write_config(work, python)
        ledger = work / "ledger.jsonl"
        env = {"PATH": os.environ["PATH"], "SHOP_MODEL_URL": model_url, "SHOP_LEDGER": str(ledger)}
        env |= {"PYTHONPATH": str(RIG), "PYTHONDONTWRITEBYTECODE": "1"}
        began = time.perf_counter()
        process = psutil.Popen(command, cwd=work, env=env, stdout=subprocess.DEVNULL)
        peak_mb = 0
        while True:
            try:
                status = process.wait(0.25)
                break
            except psutil.TimeoutExpired:
                peak_mb = max(peak_mb, _resident_mb(process))
        seconds = time.perf_counter() - began
        if status or len(ledger.read_text().splitlines()) != CASES:
            sys.exit(f"{command[0]} didn't pass every case once")
    return seconds, peak_mb


def main():
    """Time both, in turns, and print the medians."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda path: Path(path).resolve(), help="what was given to peers/setup.sh")
    parser.add_argument("--repeat", type=int, default=5)
    args = parser.parse_args()
    python = args.folder / "pydantic/bin/python"
    commands = {
        "evald": [args.folder / "evald/bin/evald", "run"],
        "pydantic-evals": [python, PEER_DRIVER, str(CASES), str(AT_ONCE)],
    }
    port = free_port()
    timings = {name: [] for name in commands}
    serve = [python, "-B", "-m", "shop.model", "--port", str(port), "--delay-ms", str(REPLY_MS)]
    with subprocess.Popen(serve, cwd=RIG) as model:
        try:
            wait_for(lambda: is_listening(port))
            for _ in range(args.repeat):
                for name, command in commands.items():
                    timings[name].append(measure(command, f"http://127.0.0.1:{port}/v1", python))
        finally:
            model.terminate()
    print("| Runner | Seconds | Fastest to slowest | Peak MB |\n|---|--:|--:|--:|")
    for name, runs in timings.items():
        seconds, peaks = zip(*runs, strict=True)
        print(f"| {name} | {median(seconds):.1f} | {min(seconds):.1f} to {max(seconds):.1f} | {median(peaks):.0f} |")


if __name__ == "__main__":
    main()
