import os
import subprocess

import psutil
import pytest

from tests.support.waiting import wait_for
from tests.support.workspace import EVALD

AGENT = """
    import os, pathlib, signal, subprocess

    def run(text):
        if text == "crash":
            os._exit(1)
        if text == "loop":
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            helper = subprocess.Popen(["sleep", "300"])
            pathlib.Path(__file__).with_name("pids").write_text(f"{os.getpid()} {helper.pid} ")
            while True:
                pass
        return f"v1 {os.getpid()}"
"""


@pytest.fixture
def project(workspace):
    def with_inputs(*inputs, **keys):
        cases = [{"name": f"{n} {text}", "input": text, "output": {"contains": "v"}} for n, text in enumerate(inputs)]
        workspace.suite(cases, **keys)

    workspace.write("config/agent.py", AGENT)
    workspace.configure({"type": "python", "object": "agent:run", "concurrency": 1})
    return with_inputs


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def looping_pids(workspace):
    file = workspace.folder / "config/pids"
    return wait_for(lambda: file.exists() and file.read_text().split())


def test_a_child_serves_a_whole_run_and_the_next_run_sees_an_edit_at_once(workspace, project):
    project("a", "b", "c")
    file = workspace.folder / "config/agent.py"
    before = file.stat()

    (first,) = {result["output"] for result in workspace.run().cases.values()}
    file.write_text(file.read_text().replace("v1", "v2"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    (second,) = {result["output"] for result in workspace.run().cases.values()}

    assert (first[:2], second[:2]) == ("v1", "v2")
    assert is_gone(first[3:])
    assert is_gone(second[3:])


def test_a_crash_or_an_endless_loop_costs_one_case_and_leaves_no_process(workspace, project):
    project("crash", "loop", "fine", timeout_seconds=2)

    ran = workspace.run()

    assert ran.statuses == {"0 crash": "error", "1 loop": "error", "2 fine": "pass"}
    assert ran.cases["1 loop"]["timed_out"]
    wait_for(lambda: all(map(is_gone, looping_pids(workspace))))


def test_the_import_is_outside_the_timeout(workspace, project):
    workspace.write("config/agent.py", "import time\ntime.sleep(1.2)\nrun = lambda text: 'v'")
    project("a", timeout_seconds=1)

    assert workspace.run().only["status"] == "pass"


def test_no_process_outlives_a_sigkill_of_evald(workspace, project):
    project("loop")
    with subprocess.Popen([*EVALD, "run"], cwd=workspace.folder, env=workspace.env, stdout=subprocess.DEVNULL) as evald:
        try:
            pids = looping_pids(workspace)
            family = [process.pid for process in psutil.Process(evald.pid).children(recursive=True)]
        finally:
            evald.kill()

    assert set(map(int, pids)) <= set(family)
    wait_for(lambda: all(map(is_gone, family)))
