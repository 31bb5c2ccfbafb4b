"""Times one driver against the stub: the whole process, start-up included, in an empty folder. Linux only."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from tests.support.waiting import free_port

HERE = Path(__file__).resolve().parent
CONCURRENCY = 64


@dataclass(frozen=True)
class Driver:
    """A script in drivers/, and the environment from setup.sh that it runs in."""

    environment: str
    script: str
    flags: tuple[str, ...] = ()


DRIVERS = {
    "floor": Driver("floor", "floor.py"),
    "bare openai": Driver("floor", "floor_openai.py", ("--transport", "aiohttp")),
    "pydantic-evals": Driver("pydantic", "peer_pydantic.py"),
    "promptfoo": Driver("floor", "peer_promptfoo.py"),
    "inspect": Driver("inspect", "peer_inspect.py", ("--tuned",)),
    "agno-cases": Driver("agno", "peer_agno.py"),
    "agno-rollouts": Driver("agno", "peer_agno.py", ("--rollouts",)),
    "evald": Driver("evald", "peer_evald.py"),
    "evald-http": Driver("evald", "peer_evald.py", ("--http",)),
}


@dataclass(frozen=True, kw_only=True)
class Workload:
    """The work that a driver is given."""

    cases: int
    # The seconds that the stub takes to reply.
    latency: float = 0.0
    has_judge: bool = False


@dataclass(frozen=True, kw_only=True)
class Timing:
    """What one run of a driver took, and how it ended: ok, failed, capped, or wrong request count."""

    seconds: float
    peak_mb: float
    result: str

    @property
    def was_stopped(self):
        return self.result == "capped"


@contextlib.contextmanager
def stub(latency=0.0, fault=None):
    """Run stub.py until the block ends, and yield its URL."""
    port = free_port()
    command = [sys.executable, HERE / "stub.py", "--port", str(port), "--latency", str(latency)]
    if fault:
        command += ["--fault", fault]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            if not server.stdout.readline():
                sys.exit(f"the stub could not start on port {port}")
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def _command(folder, driver, workload, url):
    command = [folder / driver.environment / "bin/python", HERE / "drivers" / driver.script, *driver.flags]
    command += ["--url", f"{url}/v1", "--cases", str(workload.cases), "--concurrency", str(CONCURRENCY)]
    if workload.has_judge:
        command.append("--judge")
    return command


def _environment(folder, home):
    path = [folder / "node/bin", folder / "promptfoo/node_modules/.bin", os.environ["PATH"]]
    return {
        "PATH": os.pathsep.join(map(str, path)),
        "HOME": home,
        "LANG": "C.UTF-8",
        # setup.sh has compiled the libraries already.
        "PYTHONDONTWRITEBYTECODE": "1",
    }


def _wait_for(child, cap):
    """Wait for the driver, and kill its process group after `cap` seconds. Returns its peak memory in MB."""

    def kill():
        os.killpg(child.pid, signal.SIGKILL)

    timer = threading.Timer(cap, kill)
    timer.start()
    try:
        _, status, usage = os.wait4(child.pid, 0)
    except KeyboardInterrupt:
        kill()
        raise
    finally:
        timer.cancel()
    child.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_maxrss / 1024


def _request_counts(url):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{url}/count") as response:
        return json.load(response)


def _made_every_request(counts, workload):
    judgings = workload.cases if workload.has_judge else 0
    return counts["distinct"] == counts["agent"] == workload.cases and counts["judge"] == judgings


def measure(folder, cap, driver, workload, fault=None):
    """Time one run of the named driver. With `fault`, the stub gives wrong replies of that kind."""
    with stub(workload.latency, fault) as url, tempfile.TemporaryDirectory(dir=folder) as work:
        command = _command(folder, DRIVERS[driver], workload, url)
        env = _environment(folder, work)
        log = Path(work, "output.txt")
        with log.open("wb") as out:
            start = time.perf_counter()
            child = subprocess.Popen(command, cwd=work, env=env, stdout=out, stderr=out, start_new_session=True)
        peak_mb = _wait_for(child, cap)
        seconds = time.perf_counter() - start
        counts = _request_counts(url)
        output = log.read_text(errors="replace")
    if child.returncode == -signal.SIGKILL and seconds >= cap:
        result = "capped"
    elif not _made_every_request(counts, workload):
        result = "wrong request count"
    else:
        result = "failed" if child.returncode else "ok"
    if result not in ("ok", "capped") and not fault:
        print(f"{driver}: {counts}\n{output[-3000:]}", file=sys.stderr)
    return Timing(seconds=seconds, peak_mb=peak_mb, result=result)
