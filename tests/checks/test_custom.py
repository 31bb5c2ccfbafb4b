import json
import sqlite3
import sys
import venv

import pytest

from evald.config.faults import ConfigError
from tests.support.servers import Reply, answer, in_turn

YES = {"passed": True, "reason": "it is there"}


def with_check(check, **more):
    return {"name": "a", "input": "Refund 7", "checks": [check], **more}


@pytest.fixture
def agent(workspace, new_server):
    server = new_server(answer("Refunded.", {"name": "refund", "arguments": {"order": 7}}))
    workspace.configure(server.url)
    return server


def test_what_a_function_returns_or_raises_decides_the_trial(workspace, agent):
    bodies = {
        "true": ("return True", "pass", ""),
        "none": ("assert 1", "pass", ""),
        "mapping": ("return {'passed': False, 'reason': 'no row'}", "fail", "checks:mapping: no row"),
        "false": ("return False", "fail", "gave no reason"),
        "asserts": ("assert 1 == 2", "fail", "assert 1 == 2 (checks.py, line"),
        "raises": ("raise KeyError('db')", "error", "KeyError: 'db'"),
        "text": ("return 'false'", "error", 'it gave "false"'),
        "zero": ("return 0", "error", "it gave 0"),
        "truthy": ("return {'passed': 1}", "error", "not True, False, None"),
        "generator": ("yield False", "error", "generator"),
        "exits": ("raise SystemExit(0)", "error", "SystemExit"),
    }
    code = "".join(f"def {name}():\n    {body}\n" for name, (body, _, _) in bodies.items())
    workspace.write("config/suites/checks.py", code + "async def later():\n    assert False, 'late'\n")
    bodies |= {"later": ("", "fail", "late"), "absent": ("", "error", "no attribute 'absent'")}
    workspace.suite([with_check({"python": f"checks:{name}"}, name=name) for name in bodies])

    ran = workspace.run()

    assert ran.statuses == {name: status for name, (_, status, _) in bodies.items()}
    assert [name for name, (_, _, words) in bodies.items() if words not in (ran.cases[name]["reason"] or "")] == []


def test_all_three_forms_get_the_same_facts(workspace, agent, new_server):
    receiver = new_server(YES)
    workspace.write("config/suites/checks.py", "import json\ndef save(**facts): json.dump(facts, open('f.json', 'w'))")
    command = ["sh", "-c", f"cat > c.json; echo '{json.dumps(YES)}'"]
    forms = [{"python": "checks:save"}, {"command": command}, {"url": receiver.url}]
    checks = [form | {"with": {"order": "{{context.order}}"}} for form in forms]
    workspace.suite([{"name": "a", "input": "Refund 7", "context": {"order": 7}, "checks": checks}])

    status, report = workspace.report()

    facts = receiver.requests[0].json
    calls = [{"name": "refund", "arguments": {"order": 7}, "status": "ok", "result": None, "member": None}]
    turns = [{"input": "Refund 7", "output": "Refunded.", "tool_calls": calls}]
    (case,) = report["cases"]
    assert (status, len(case["verdicts"]), case["turns"]) == (0, 3, turns)
    assert (facts["order"], facts["output"], facts["tool_calls"], facts["turns"]) == (7, "Refunded.", calls, turns)
    assert (facts["context"], facts["session_id"], facts["case"]) == ({"order": 7}, case["session_id"], "a")
    assert {"run_id", "suite", "environment", "trial_id"} < set(facts)
    for file in ("f.json", "config/suites/c.json"):
        assert json.loads((workspace.folder / file).read_text()) == facts


@pytest.mark.parametrize(
    ("script", "status"),
    [
        ("""echo '{"passed": false, "reason": "no row"}'""", "fail"),
        ("""echo noise >&2; echo '{"passed": true}'""", "pass"),
        ("""echo '{"passed": true}'; exit 1""", "error"),
        ("""echo '{"passed": false, "passed": true}'""", "error"),
        ("echo true", "error"),
        ("true", "error"),
        ("sleep 300", "error"),
    ],
)
def test_a_command_must_print_a_verdict_and_exit_with_zero(workspace, agent, script, status):
    workspace.suite([with_check({"command": ["sh", "-c", script], "timeout_seconds": 1 if "sleep" in script else 60})])

    assert workspace.run().only["status"] == status


@pytest.mark.parametrize(
    ("reply", "status"), [({"passed": False}, "fail"), (Reply(YES, 500), "error"), (b"OK", "error"), ([], "error")]
)
def test_a_url_must_answer_with_a_verdict(workspace, agent, new_server, reply, status):
    workspace.suite([with_check({"url": f"{new_server(reply).url}/check?code=hunter22"})])

    result = workspace.run().only

    assert result["status"] == status
    assert "hunter22" not in result["reason"]


def test_a_function_is_told_what_it_can_name_and_gets_null_for_calls_that_are_not_shown(workspace, agent):
    agent.script = {"output": "Refunded."}
    code = "def typo(answer): pass\ndef blind(tool_calls): return tool_calls is None"
    workspace.write("config/suites/checks.py", code)
    workspace.suite([with_check({"python": f"checks:{name}"}, name=name) for name in ("typo", "blind")])

    ran = workspace.run()

    assert ran.statuses == {"typo": "error", "blind": "pass"}
    assert "A check can name run_id" in ran.cases["typo"]["reason"]


def test_asserts_that_python_skips_give_no_pass(workspace, agent, monkeypatch):
    workspace.write("config/suites/checks.py", "def never():\n    assert False")
    workspace.suite([with_check({"python": "checks:never"})])
    monkeypatch.setenv("PYTHONOPTIMIZE", "1")

    assert workspace.run().only["status"] == "error"


def test_with_cannot_replace_a_fact(workspace, agent):
    workspace.suite([with_check({"python": "checks:f", "with": {"output": "x"}})])

    with pytest.raises(ConfigError, match="`output`, which every check is given already"):
        workspace.load()


def test_a_function_runs_in_the_interpreter_of_its_python_target(workspace):
    venv.create(workspace.folder / "theirs")
    workspace.write("config/app/agent.py", "def ask(text): return 'ok'")
    workspace.write("config/app/checks.py", "import sys\ndef where(): return {'passed': True, 'reason': sys.prefix}")
    workspace.configure({"type": "python", "object": "agent:ask", "path": "app", "python": "../theirs/bin/python"})
    workspace.suite([with_check({"python": "checks:where"})])

    reason = workspace.run().only["verdicts"][0]["reason"]

    assert reason.endswith("theirs") and sys.prefix not in reason


DATABASE_CHECKS = """
    import sqlite3

    def refunds(count):
        rows = sqlite3.connect("shop.db").execute("select count(*) from refunds").fetchone()[0]
        assert rows == count, f"the shop has {rows} refunds"

    def clear():
        with sqlite3.connect("shop.db") as shop:
            shop.execute("delete from refunds")
"""


@pytest.fixture
def shop(workspace, agent, monkeypatch):
    """An agent that stores a refund when it is told `yes`, unless `shop.is_broken`."""
    monkeypatch.chdir(workspace.folder)
    sqlite3.connect("shop.db").execute("create table refunds (id)").connection.close()
    agent.is_broken = False

    def script(request):
        if request.json["input"] == "yes" and not agent.is_broken:
            with sqlite3.connect(workspace.folder / "shop.db") as database:
                database.execute("insert into refunds values (7)")
        return answer("Done.")

    agent.script = script
    workspace.write("config/suites/checks.py", DATABASE_CHECKS)
    return agent


def refunds(count):
    return [{"python": "checks:refunds", "with": {"count": count}}]


def test_a_turns_check_runs_before_the_next_turn_and_the_cases_before_teardown(workspace, shop):
    turns = [{"input": "Refund 7", "checks": refunds(0)}, {"input": "yes"}]
    workspace.suite([{"name": "a", "turns": turns, "checks": refunds(1), "teardown": {"python": "checks:clear"}}])

    result = workspace.run().only

    assert (result["status"], [verdict.get("turn") for verdict in result["verdicts"]]) == ("pass", [1, None])


def test_a_missing_row_is_confirmed_alerted_and_triaged_like_any_failure(workspace, shop, new_server):
    workspace.configure(shop.url, notify=[{"type": "webhook", "url": new_server({}).url}])
    workspace.suite([{"name": "a", "input": "yes", "checks": refunds(1), "teardown": {"python": "checks:clear"}}])
    for _ in range(8):
        assert workspace.night().only["status"] == "pass"
    shop.is_broken = True

    night = workspace.night()

    assert (night.only["status"], night.only["trials"] > 2) == ("fail", True)
    assert "the shop has 0 refunds" in dict(night.events)["cases.failed"]["cases"][0]["reason"]
    assert '"cause": "regression"' in workspace.evald("triage", night.run.id, "--json").stdout


def test_a_check_that_broke_is_not_retried_as_the_agents_fault(workspace, agent, new_server):
    workspace.suite([with_check({"url": new_server(in_turn(Reply(b"", 503), YES)).url})])

    assert (workspace.run().only["status"], len(agent.requests)) == ("error", 1)


def test_a_teardown_that_returns_false_gets_a_warning_that_points_to_checks(workspace, agent):
    workspace.write("config/suites/hooks.py", "def verify(): return False")
    case = {"name": "a", "input": "x", "expected_tool_calls": ["refund"], "teardown": {"python": "hooks:verify"}}
    workspace.suite([case])

    done = workspace.evald("run")

    assert done.returncode == 0
    assert "returned False" in done.stderr and "`checks`" in done.stderr


def test_a_misspelt_key_of_with_is_an_error(workspace, agent):
    workspace.write("config/suites/checks.py", "def stored(order=1): return order == 1")
    workspace.suite([with_check({"python": "checks:stored", "with": {"ordr": 2}})])

    result = workspace.run().only

    assert (result["status"], "no parameter `ordr`" in result["reason"]) == ("error", True)
