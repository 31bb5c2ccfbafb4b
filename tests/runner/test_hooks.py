import signal
import subprocess

import psutil
import pytest

from tests.support.servers import Reply, answer, in_turn
from tests.support.waiting import wait_for
from tests.support.workspace import EVALD, case

GOOD = answer("ok", "t")


def shell(script, **more):
    return {"command": ["sh", "-c", script], **more}


@pytest.fixture
def server(new_server):
    """The agent at /agent, and hooks at every other path."""
    return new_server(GOOD)


def hooks(server, prefix):
    return {stage: {"url": f"{server.url}/{prefix}-{stage}"} for stage in ("setup", "teardown")}


def paths(server):
    return [request.path[1:] for request in server.requests]


def test_a_case_with_hooks_runs_alone_between_the_environments_hooks(workspace, server):
    workspace.configure(f"{server.url}/agent", environment=hooks(server, "env"))
    workspace.suite([case("a", **hooks(server, "a")), case("free"), case("b", **hooks(server, "b")), case("free too")])

    ran = workspace.run()

    assert paths(server) == [
        *("env-setup", "agent", "agent"),
        *("a-setup", "agent", "a-teardown", "b-setup", "agent", "b-teardown", "env-teardown"),
    ]
    setup, teardown = server.requests[3].json, server.requests[5].json
    assert (setup["case"], setup["run_id"], setup["trial_id"]) == ("a", ran.run.id, teardown["trial_id"])


def test_commands_and_functions_are_found_beside_the_file_that_names_them_and_get_the_trial_id(workspace, server):
    workspace.configure(server.url)
    workspace.write("config/suites/make.sh", '#!/bin/sh\necho "$1 $EVALD_CASE" > made\n').chmod(0o755)
    workspace.write(
        "config/suites/fixtures.py", "async def drop(trial_id):\n    open(__file__ + '.out', 'w').write(trial_id)\n"
    )
    own = {"setup": {"command": ["./make.sh", "{{trial_id}}"]}, "teardown": {"python": "fixtures:drop"}}
    workspace.suite([case("$(a); b", input="{{trial_id}}", **own)])

    assert workspace.run().only["status"] == "pass"

    trial_id, folder = server.requests[0].json["input"], workspace.folder / "config/suites"
    assert (folder / "made").read_text() == f"{trial_id} $(a); b\n"
    assert (folder / "fixtures.py.out").read_text() == trial_id


@pytest.mark.parametrize("ending", ["wrong answer", "timeout"])
def test_teardown_runs_after_a_failure_and_after_a_timeout(workspace, server, new_server, ending):
    agent = new_server(answer("no"))
    agent.script = agent.hang if ending == "timeout" else agent.script
    workspace.configure(agent.url)
    workspace.suite([case("a", timeout_seconds=0.2 if ending == "timeout" else 60, **hooks(server, "a"))])

    assert workspace.run().only["status"] == ("error" if ending == "timeout" else "fail")
    assert paths(server) == ["a-setup", "a-teardown"]


def test_code_that_loops_for_ever_is_killed_and_the_teardown_runs(workspace, server):
    workspace.write(
        "config/spin.py",
        "import os\ndef run(text):\n    open(text, 'w').write(str(os.getpid()))\n    while True: pass\n",
    )
    workspace.configure({"type": "python", "object": "spin:run"})
    pid_file = workspace.folder / "pid"
    workspace.suite([case("a", input=str(pid_file), timeout_seconds=2, **hooks(server, "a"))])

    assert workspace.run().only["timed_out"]
    assert not psutil.pid_exists(int(pid_file.read_text()))
    assert paths(server) == ["a-setup", "a-teardown"]


@pytest.mark.parametrize(
    ("setup", "said"),
    [
        (shell("echo no seed data >&2; exit 3"), "the case's setup hook (sh) failed: exit status 3: no seed data"),
        (shell("sleep 600", timeout_seconds=0.2), "the case's setup hook (sh) failed: timed out after 0.2 s"),
        ({"command": ["./absent"]}, "the case's setup hook (./absent) failed: it can't be started"),
        ({"python": "absent:run"}, "the case's setup hook (absent:run) failed: the import failed"),
    ],
    ids=["exit status", "timeout", "no program", "no module"],
)
def test_a_failed_setup_is_an_error_that_names_it_and_the_teardown_still_runs(workspace, server, setup, said):
    workspace.configure(f"{server.url}/agent")
    workspace.suite([case("a", **hooks(server, "a") | {"setup": setup})])

    assert workspace.run().only["error"].startswith(said)
    assert paths(server) == ["a-teardown"]


def test_a_failed_teardown_turns_a_pass_into_an_error(workspace, server):
    workspace.configure(server.url)
    workspace.suite([case("a", teardown=shell("exit 1"))])

    assert workspace.run().only["error"] == "the case's teardown hook (sh) failed: exit status 1"


def test_a_failed_environment_setup_errors_every_case_and_is_torn_down(workspace, server):
    workspace.configure(f"{server.url}/agent", environment=hooks(server, "env") | {"setup": shell("exit 1")})
    workspace.suite([case("a"), case("b")])

    ran = workspace.run()

    assert {result["error"] for result in ran.cases.values()} == {
        "the environment's setup hook (sh) failed: exit status 1"
    }
    assert paths(server) == ["env-teardown"]


def test_a_failed_environment_teardown_keeps_the_verdicts_but_the_run_is_not_green(workspace, server):
    workspace.configure(server.url, environment={"teardown": shell("exit 1")})
    workspace.suite([case("a")])

    ran = workspace.run()

    assert (ran.only["status"], ran.run.summary.status) == ("pass", "FAIL")
    assert "the environment's teardown hook" in ran.run.error


def test_a_server_that_a_setup_starts_lives_until_its_teardown(workspace, server):
    environment = {"setup": shell("sleep 600 & echo $! > pid"), "teardown": shell("sleep 0.1; kill $(cat pid)")}
    workspace.configure(server.url, environment=environment)
    workspace.suite([case("a")])

    assert workspace.run().run.error is None


def test_a_run_waits_for_its_environment_only_as_long_as_it_is_told_to(workspace, server, new_server):
    health = new_server(in_turn(Reply(status=503), Reply(status=503), b"up"))
    workspace.configure(server.url, environment={"ready_url": health.url})
    workspace.suite([case("a")])

    assert workspace.run().only["error"] == "the environment isn't ready (ready_url): HTTP 503"
    assert server.requests == []

    workspace.configure(server.url, environment={"ready_url": health.url, "ready_wait_seconds": 60})
    assert workspace.run().only["status"] == "pass"


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
def test_an_interrupted_run_is_torn_down_and_stored_as_cancelled(workspace, server, new_server, how):
    agent = new_server()
    agent.script = lambda request: GOOD if request.json["case"] == "quick" else agent.hang()
    workspace.configure(agent.url, environment=hooks(server, "env"))
    workspace.suite([case("quick"), case("stuck", **hooks(server, "a"))])

    with subprocess.Popen(
        [*EVALD, "run"], cwd=workspace.folder, env=workspace.env, stdout=subprocess.PIPE, text=True
    ) as run:
        wait_for(lambda: len(agent.requests) == 2)
        run.send_signal(how)
        printed = run.communicate()[0]

    assert run.returncode == 1
    assert paths(server) == ["env-setup", "a-setup", "a-teardown", "env-teardown"]
    assert "1/2 passed, 1 skipped" in printed
    assert "CANCELLED" in workspace.evald("history").stdout
