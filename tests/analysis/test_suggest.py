import itertools
import json

import pytest

from evald.analysis.snapshot import snapshots_of
from tests.support.servers import Reply, answer
from tests.support.workspace import case

AWKWARD = {
    "texts": ["1e3", "0o7", "007", "no", "null", "~", "", " x ", "12:30", "a: b # c", "two\nlines\n", "\u2028\x85é😀"],
    "numbers": [1e-05, 1e22, -0.0, 10**30, True, None],
    "filter": {"$matches": "(", "$within": 1, "<<": {"1": "${HOME}"}},
    "$matches": "(",
    "nul": "a\x00b",
    "template": "{{trial_id}}",
    "deep": json.loads("[" * 40 + "]" * 40),
}


def test_it_lists_the_tools_that_no_case_of_any_suite_expects(workspace, agentos_url, new_server):
    tools = [{"name": name, "result": "1"} for name in ("t", "by_arguments", "banned", "spare")]
    targets = {
        "agent": {"type": "openai", "model": "m", "url": new_server().url, "tools": tools},
        "news": {"type": "agentos", "url": agentos_url, "team": "news-team", "token": "rig-key"},
        "plain": {"type": "http", "url": new_server().url},
        "down": {"type": "agentos", "url": new_server(Reply(status=503)).url, "agent": "a"},
    }
    workspace.write("config/evald.yaml", {"environments": {"test": {"targets": targets}}})
    workspace.suite([case("a", forbidden_tool_calls=["banned"])])
    workspace.suite([case("b", expected_tool_call_arguments={"by_arguments": {}})], name="other")

    done = workspace.evald("suggest", "--json")

    found = {each["target"]: each for each in json.loads(done.stdout)}
    assert found["agent"]["uncovered"] == ["banned", "spare"]
    assert "search_news" in found["news"]["uncovered"]
    assert "delegate_task_to_member" not in found["news"]["uncovered"]
    assert found["plain"]["tools"] is None
    assert "503" in found["down"]["error"]
    assert done.returncode == 1
    assert "3 of its 4 tools:\n  by_arguments\n  banned\n  spare" in workspace.evald("suggest", "suite").stdout


def test_pinned_cases_pass_against_the_same_agent_and_fail_against_another(workspace, new_server):
    counter = itertools.count()

    def agent(request):
        own = {"fixture": request.json["input"], "session": request.json["session_id"], "n": next(counter)}
        calls = {
            "awkward": [{"name": "t", "arguments": AWKWARD | own | {"key": "s3cret-value"}}],
            "retried": [{"name": "x", "status": "error"}, "t", "t"],
            "none": [],
        }
        return answer("ok", *calls[request.json["case"].removesuffix("_pinned")])

    server = new_server(agent)
    workspace.write(".env", "AGENT_TOKEN=s3cret-value")
    workspace.configure({"type": "http", "url": server.url, "headers": {"Authorization": "${AGENT_TOKEN}"}})
    workspace.suite([case("awkward", input="row {{trial_id}}"), case("retried", input=["1", "2"]), case("none")])
    _, report = workspace.report("--trials", 2)

    done = workspace.evald("suggest", "--from-run", report["runs"][0]["id"][:8])

    assert "did not pass in the run, so their calls may be wrong: none" in done.stderr
    text = (workspace.folder / "config/suites/suite-pinned.yaml").read_text(encoding="utf-8")
    assert all(part in text for part in ("texts:", "numbers:", "$literal", "fixture: row {{trial_id}}"))
    assert "s3cret" not in text
    status, report = workspace.report("suite-pinned")
    assert (status, report["summary"]["passed"]) == (0, 3)
    server.script = answer("ok", "t")
    assert workspace.report("suite-pinned")[1]["summary"]["passed"] == 0


def test_a_pin_keeps_the_live_tag_and_the_member_but_not_the_leaders_wording(workspace, new_server):
    call = {"name": "delegate_task_to_member", "arguments": {"member_id": "news", "task": "Please look it up"}}
    workspace.configure(new_server(answer("ok", call)).url)
    workspace.suite([case("a", tags=["Live"])])
    run = workspace.run().run

    with workspace.database() as database, database.reading() as connection:
        (pin,) = snapshots_of(connection, run, ())

    assert pin.keys["tags"] == ["pinned", "live"]
    assert pin.keys["expected_tool_calls"] == [call | {"arguments": {"member_id": "news"}}]


@pytest.fixture
def run_id(workspace, new_server):
    workspace.configure(new_server(answer("ok", "t")).url)
    workspace.suite([case("a")])
    return workspace.run().run.id


def test_it_replaces_no_file_and_repeats_no_suites_name(workspace, run_id):
    mine = workspace.folder / "config/suites/suite-pinned.yaml"
    workspace.write(mine, {"name": "suite-pinned-2", "cases": [case("a")]})
    before = mine.read_bytes()

    assert workspace.evald("suggest", "--from-run", run_id, "--output", mine).returncode == 2
    written = json.loads(workspace.evald("suggest", "--from-run", run_id, "--json").stdout)

    assert mine.read_bytes() == before
    assert written["file"] == "config/suites/suite-pinned-2.yaml"
    assert workspace.run(written["suite"]).statuses == {"a_pinned": "pass"}


def test_it_leaves_no_file_that_would_break_the_config(workspace, run_id, new_server):
    targets = {"renamed": {"type": "http", "url": new_server().url}}
    workspace.write("config/evald.yaml", {"environments": {"test": {"targets": targets}}})
    workspace.suite([case("a")], target="renamed")

    done = workspace.evald("suggest", "--from-run", run_id)

    assert (done.returncode, "unknown target" in done.stderr) == (2, True)
    assert list(workspace.load().suites) == ["suite"]


def test_hidden_calls_and_forbidden_ones_are_never_pinned(workspace, new_server):
    agent = new_server(lambda request: {"output": "ok"} if request.json["case"] == "hidden" else answer("ok", "rm"))
    workspace.configure(agent.url)
    workspace.suite([case("hidden"), case("rash", forbidden_tool_calls=["rm"])])

    done = workspace.evald("suggest", "--from-run", workspace.run().run.id)

    assert done.returncode == 2
    assert "(hidden): the reply doesn't show its tool calls" in done.stderr
    assert "(rash): it called a forbidden tool" in done.stderr
