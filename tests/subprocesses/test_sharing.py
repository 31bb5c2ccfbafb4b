"""Trials that share a process. An async function shares one only if its target says so."""

import psutil
import pytest

from tests.support.waiting import wait_for

AGENT = """
    import asyncio, os, pathlib, re, sys, time

    LOG = pathlib.Path(__file__).with_name("log")
    started = []

    def asked():
        return LOG.read_text().split()[::2]

    async def ask(text):
        with LOG.open("a") as log:
            print(text, os.getpid(), file=log)
        # At first, all three wait until they are in the process together.
        while len(asked()) < 3:
            await asyncio.sleep(0.01)
        if text == "spin":
            time.sleep(300)
        if text == "hold":
            re.match("(a+)+$", "a" * 60 + "b")
        if text == "crash":
            await asyncio.sleep(0.1)
            os._exit(3)
        if text == "wait":
            await asyncio.sleep(300)
        while text == "deaf":
            try:
                await asyncio.sleep(300)
            except asyncio.CancelledError:
                pass
        if text == "stall" and asked().count(text) == 1:
            await asyncio.sleep(0.1)
            time.sleep(3)
        if text.startswith("slow") and asked().count(text) == 1:
            await asyncio.sleep(300)
        if text == "timed":
            await asyncio.sleep(0.3)
        return f"pid {os.getpid()}"

    def sync(text):
        return asyncio.run(ask(text))

    def forks(text):
        if (pid := os.fork()) == 0:
            sys.exit(0)
        return f"{text} {os.waitpid(pid, 0)[1]}"

    def greeting(text):
        return os.environ["GREETING"] + os.environ["LOUD"]
"""


def case(name, **keys):
    return {"name": name, "input": name, "output": {"contains": "pid"}, **keys}


@pytest.fixture
def shared(workspace):
    def run(*cases, function="ask", **keys):
        workspace.write("config/agent.py", AGENT)
        workspace.configure({"type": "python", "object": f"agent:{function}", "trials_per_process": 8, **keys})
        workspace.suite(list(cases), retry={"attempts": 1})
        return workspace.run()

    return run


def log(workspace):
    return [line.split() for line in (workspace.folder / "config/log").read_text().splitlines()]


@pytest.mark.parametrize(
    ("function", "limit", "processes"), [("ask", 8, 1), ("sync", 8, 1), ("ask", 2, 2), ("ask", None, 3)]
)
def test_trials_share_a_process_up_to_the_limit(shared, function, limit, processes):
    ran = shared(case("a"), case("b"), case("c"), function=function, trials_per_process=limit)

    assert len({result["output"] for result in ran.cases.values() if result["passed"]}) == processes


@pytest.mark.parametrize(("culprit", "times_asked"), [("spin", 1), ("deaf", 1), ("hold", 2), ("crash", 2)])
def test_a_trial_that_will_not_stop_is_killed_and_its_neighbours_are_asked_again(
    shared, workspace, culprit, times_asked
):
    ran = shared(case(culprit, timeout_seconds=2), case("slow1"), case("slow2"))

    assert ran.statuses == {culprit: "error", "slow1": "pass", "slow2": "pass"}
    assert ("status 3" if culprit == "crash" else "timed out") in ran.cases[culprit]["reason"]
    assert {result["attempts"] for result in ran.cases.values()} == {1}
    assert [text for text, _ in log(workspace)].count(culprit) == times_asked
    wait_for(lambda: not any(psutil.pid_exists(int(pid)) for _, pid in log(workspace)))


def test_a_neighbour_that_times_out_first_is_not_the_one_that_is_blamed(shared):
    ran = shared(case("spin", timeout_seconds=4), case("slow1", timeout_seconds=2), case("b"))

    assert ran.statuses == {"spin": "error", "slow1": "pass", "b": "pass"}


def test_a_trial_that_yields_to_its_timeout_disturbs_no_one(shared, workspace):
    ran = shared(case("wait", timeout_seconds=1), case("b"), case("c"))

    assert (ran.statuses, len(log(workspace))) == ({"wait": "error", "b": "pass", "c": "pass"}, 3)


def test_time_that_a_neighbour_took_fails_no_limit(shared):
    ran = shared(case("stall"), case("timed", max_seconds=2.5), case("c"))

    assert set(ran.statuses.values()) == {"pass"}


@pytest.mark.parametrize("limit", [1, 8])
def test_a_forked_copy_never_replies(shared, limit):
    cases = [{"name": text, "input": text, "output": {"equals": f"{text} 0"}} for text in "abcd"]

    ran = shared(*cases, function="forks", concurrency=1, trials_per_process=limit)

    assert set(ran.statuses.values()) == {"pass"}


def test_env_reaches_the_process(shared):
    ran = shared(case("a"), function="greeting", env={"GREETING": "pid ", "LOUD": True})

    assert ran.only["output"] == "pid true"
