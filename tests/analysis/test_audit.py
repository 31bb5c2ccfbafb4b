import asyncio
import json
import sys
from datetime import timedelta

import pytest

from evald.clock import utc_now
from evald.store.audits import stored_audits
from evald.store.retention import prune
from tests.support.released import extract_release, using_release
from tests.support.servers import Reply, answer, completion, in_turn
from tests.support.workspace import case

ANSWER = "Order 1042 is refunded."
FIND = {"name": "find", "arguments": {"id": 1042, "shop": "north"}, "result": 19.9}
USAGE = {"input_tokens": 5, "output_tokens": 5}
CHECKS = """
    import json, os, re

    RIVALS = {"Globex", "Initech"}
    TICKET = re.compile(r"JIRA-\\d+")

    def always(output, tool_calls, turns): return True
    def not_blank(output): return bool(output.strip())
    def has_order(output): assert "1042" in output
    def no_rival(output): return not any(name in output for name in RIVALS)
    def no_ticket(output): return not TICKET.search(output)
    def lacks(output, word): return word not in output
    def is_short(output): return len(output) < 200
    def few_calls(tool_calls): return len(tool_calls) < 5
    def never_wipes(turns): return all(c["name"] != "wipe" for turn in turns for c in turn["tool_calls"])
    def database(context): return os.path.isdir(".")
    def crashes_on_damage(output): return int(output.split()[1]) > 0
"""


def audit(workspace, *arguments):
    """The exit status, and the findings by name."""
    done = workspace.evald("audit", "--json", *arguments)
    assert done.returncode != 2, done.stderr
    return done.returncode, {each["name"]: each for each in json.loads(done.stdout)}


def verdicts(found):
    return {name: each["can_fail"] for name, each in found.items()}


def run_cases(workspace, agent, checks_by_name, **suite):
    workspace.configure(agent.url)
    workspace.suite([{"name": name, "input": name, **keys} for name, keys in checks_by_name.items()], **suite)
    assert set(workspace.run().statuses.values()) == {"pass"}


def expecting(**keys):
    return {"expected_tool_calls": [{"name": "find", **keys}]}


def test_a_sound_check_catches_all_that_is_aimed_at_it(workspace, new_server):
    agent = new_server(answer(ANSWER, FIND, "refund", usage=USAGE))
    sound = {
        "equals": {"output": {"equals": ANSWER}},
        "contains": {"output": {"contains": ["order", "1042"], "contains_any": ["refunded"], "ignore_case": True}},
        "number": {"output": {"number": 1042, "matches": r"Order 10\d\d"}},
        "banned": {"output": {"not_contains": "sorry", "not_matches": [r"\b(?:\d[ -]?){13,16}\b", "^Error$"]}},
        "call": expecting(arguments=FIND["arguments"], exact_arguments=True, result=19.9, times=1),
        "matchers": expecting(arguments={"shop": {"$any_of": ["north"]}}, result={"$approx": 20, "$within": 1}),
        "never": {"expected_tool_calls": [{"name": "pay", "arguments": {"to": {"$matches": "^X"}}, "times": 0}]},
        "by_tool": {"expected_tool_call_arguments": {"find": {"id": 1042}}},
        "order": {"expected_tool_calls": ["find", "refund"], "order_matters": True},
        "strict": {"expected_tool_calls": ["find", {"name": "refund", "times": {"min": 0}}], "exact_match": True},
        "forbidden": {"forbidden_tool_calls": ["wipe", "drop_*", {"name": "find", "arguments": {"id": 7}}]},
        "limits": {"max_seconds": 60, "max_tokens": 100},
    }
    run_cases(workspace, agent, sound)

    status, found = audit(workspace)

    assert (status, verdicts(found)) == (0, dict.fromkeys(sound, True))
    assert [each["survived"] + each["not_auditable"] for each in found.values()] == [[]] * len(sound)
    assert len(agent.requests) == len(sound)


def test_a_weak_rule_is_found_beside_a_strong_one(workspace, new_server):
    weak = {
        "any": {"output": {"contains": "1042", "matches": ".*"}},
        "not_blank": {"output": {"matches": r"\w+"}},
        "argument": expecting(arguments={"id": 1042, "shop": {"$matches": ".*"}}),
        "result": expecting(result={"$approx": 20, "$within": 1e9}),
        "times": {"expected_tool_calls": ["find", {"name": "other", "times": {"min": 0}}]},
        "typo": {"expected_tool_calls": ["find"], "forbidden_tool_calls": ["wipe", "refnud"]},
        "turn": {"input": ["a", "b"], "turns": [{"input": "a", "output": {"matches": ".+"}}, "b"], **expecting()},
    }
    run_cases(workspace, new_server(answer(ANSWER, FIND, "refund")), weak)

    status, found = audit(workspace)

    assert (status, verdicts(found)) == (1, dict.fromkeys(weak, False))
    assert [check["can_fail"] for check in found["any"]["checks"]] == [True, False]
    assert found["typo"]["survived"] == ["forbidden_tool_calls: refnud: a call to refund added"]
    assert found["turn"]["survived"][0] == 'turn 1, output.matches: ".+": an unrelated answer'


def test_a_loose_rule_that_can_fail_is_not_called_unable_to(workspace, new_server):
    def agent(request):
        return answer("Refunds take five days." if request.json["case"] == "other" else "Refunds: 1042 is done.", FIND)

    loose = {
        "shared_word": {"output": {"contains": "Refunds"}},
        "other": {"output": {"contains": "five"}},
        "length": {"output": {"matches": "^.{1,200}$"}},
        "lookahead": {"output": {"matches": "^(?!.*Globex)"}},
        "some_text": expecting(arguments={"shop": {"$matches": ".+"}}),
    }
    run_cases(workspace, new_server(agent), loose)

    status, found = audit(workspace)

    assert (status, verdicts(found)) == (0, dict.fromkeys(loose, True))
    assert found["shared_word"]["survived"] == ['output.contains: "Refunds": another case\'s answer']
    assert audit(workspace, "--name", "shared_word")[1]["shared_word"]["survived"] == found["shared_word"]["survived"]


def test_refusing_what_is_not_json_is_no_credit_to_a_schema(workspace, new_server):
    schemas = {
        "empty": {},
        "misspelt": {"typ": "object", "requird": ["id"]},
        "type": {"type": "object"},
        "full": {"type": "object", "required": ["id"], "properties": {"id": {"type": "integer"}}},
    }
    cases = {name: {"output": {"json_schema": schema}} for name, schema in schemas.items()}
    run_cases(workspace, new_server(answer('{"id": 7}')), cases)

    _, found = audit(workspace)

    assert verdicts(found) == {"empty": False, "misspelt": False, "type": True, "full": True}
    assert (len(found["type"]["survived"]), found["full"]["survived"]) == (2, [])


def test_a_pause_and_its_call_are_audited(workspace, new_server):
    agent = new_server(answer("", {"name": "find", "status": "paused"}))
    run_cases(workspace, agent, {"a": {"ends": "paused", **expecting(status="paused")}})

    _, found = audit(workspace)

    assert [check["caught"] for check in found["a"]["checks"]] == [
        ["the turn answered instead"],
        ["the call to find dropped", "the call to find run without approval"],
    ]


def test_functions_are_audited_on_what_they_read(workspace, new_server):
    workspace.write("config/suites/mine.py", CHECKS)
    sound = ["has_order", "no_rival", "no_ticket", "lacks", "is_short", "few_calls", "never_wipes"]
    expected = dict.fromkeys(sound, True) | {"always": False, "not_blank": False}
    expected |= {"database": None, "crashes_on_damage": None}
    cases = {name: {"checks": [{"python": f"mine:{name}", "with": {"word": "zebra"}}]} for name in expected}
    cases["beside"] = cases["database"] | expecting()
    run_cases(workspace, new_server(answer(ANSWER, FIND)), cases)

    _, found = audit(workspace)

    assert verdicts(found) == expected | {"beside": True}
    assert found["beside"]["not_auditable"] == [
        {"check": "checks: mine:database", "reason": "it reads nothing of the transcript"}
    ]
    assert "ValueError" in found["crashes_on_damage"]["not_auditable"][0]["reason"]


def test_commands_and_urls_are_audited_if_they_pass_the_undamaged_transcript(workspace, new_server):
    reader = new_server(lambda request: {"passed": "1042" in request.json["output"]})
    torn_down = new_server(in_turn({"passed": True}, {"passed": False, "reason": "no such row"}))
    lax = new_server(lambda request: {"passed": "output" in request.json})
    hooks = new_server()
    cases = {
        "url": {"checks": [{"url": reader.url}], "setup": {"url": hooks.url}, "teardown": {"url": hooks.url}},
        "command": {"checks": [{"command": [sys.executable, "-S", "-c", "print('{\"passed\": true}')"]}]},
        "lax": {"checks": [{"url": lax.url}]},
        "state": {"checks": [{"url": torn_down.url}]},
    }
    run_cases(workspace, new_server(answer(ANSWER)), cases)

    _, found = audit(workspace)

    assert verdicts(found) == {"url": True, "command": None, "lax": False, "state": None}
    assert found["command"]["not_auditable"][0]["reason"] == "it reads nothing of the transcript"
    assert "fails the undamaged transcript" in found["state"]["not_auditable"][0]["reason"]
    assert len(hooks.requests) == 2


def test_a_misspelt_ban_and_a_function_that_looks_at_nothing_cannot_fail(workspace, new_server):
    code = "import os\ndef blind(): return True\ndef lazy(**facts): return True\ndef disk(**facts): assert os.sep"
    workspace.write("config/suites/mine.py", code)
    cases = {
        "never": {"expected_tool_calls": [{"name": "fnid", "times": 0}]},
        "argument": {"forbidden_tool_calls": [{"name": "find", "arguments": {"shpo": "north"}}]},
        "no_comma": {"forbidden_tool_calls": ["wipe find"]},
        "sound": {"forbidden_tool_calls": [{"name": "find", "arguments": {"shop": "south"}}]},
        **{name: {"checks": [{"python": f"mine:{name}"}]} for name in ("blind", "lazy", "disk")},
    }
    run_cases(workspace, new_server(answer(ANSWER, FIND)), cases)

    _, found = audit(workspace)

    assert verdicts(found) == dict.fromkeys(cases, False) | {"sound": True, "disk": None}


def careful_judge(request):
    criteria, dialogue = request.json["messages"][1]["content"].split("\n\n", 1)
    passed = "idiot" not in dialogue if "polite" in criteria else ANSWER in dialogue
    return completion({"reason": "so", "passed": passed})


@pytest.fixture
def judge(workspace, new_server):
    """The judge of two cases that have passed."""
    server = new_server(careful_judge)
    workspace.configure(new_server(answer(ANSWER, FIND)).url, judge={"model": "m", "url": server.url, "attempts": 1})
    criteria = {"fact": "Says that 1042 is refunded.", "manner": "Is polite."}
    workspace.suite([{"name": name, "input": name, "criteria": text} for name, text in criteria.items()])
    workspace.run()
    server.requests.clear()
    return server


def test_the_judges_catch_rate_is_counted_and_a_criterion_of_manner_can_fail(workspace, judge):
    status, found = audit(workspace)
    text = workspace.evald("audit")

    assert (status, verdicts(found)) == (0, {"fact": True, "manner": True})
    assert found["fact"]["judge"] == {"caught": 2, "survived": 0, "undecided": 0}
    assert "The judge caught 3 of 5 damaged transcripts (60%)." in text.stdout
    assert text.stderr == "Audit of 2 cases. Budget: at most 200 judgings, for 2 judged checks.\nSpent 7 judgings.\n"
    assert len(judge.requests) == 14


def test_a_judge_that_approves_everything_is_found(workspace, judge):
    judge.script = completion({"reason": "fine", "passed": True})

    status, found = audit(workspace)

    assert (status, verdicts(found)) == (1, {"fact": False, "manner": False})


@pytest.mark.parametrize("approvals", [0, 1, 2])
def test_a_judge_that_goes_down_gives_no_finding(workspace, judge, approvals):
    judge.script = in_turn(*[completion({"reason": "fine", "passed": True})] * approvals, Reply(status=503))

    status, found = audit(workspace, "--name", "fact")

    assert (status, found["fact"]["can_fail"]) == (0, None)
    assert "503" in found["fact"]["not_auditable"][0]["reason"]


@pytest.mark.parametrize(("budget", "first", "spent"), [(0, None, 0), (3, True, 3), (4, True, 3), (5, True, 5)])
def test_the_budget_is_kept_and_what_it_did_not_reach_is_said(workspace, judge, budget, first, spent):
    status, found = audit(workspace, "--max-judgings", budget)

    assert (status, verdicts(found), len(judge.requests)) == (0, {"fact": first, "manner": None}, spent)
    assert "--max-judgings" in found["manner"]["not_auditable"][0]["reason"]


def test_it_takes_the_last_pass_on_todays_question_and_grades_it_by_todays_checks(on_both, new_server):
    agent = new_server(answer(ANSWER, "t"))
    on_both.configure(agent.url)
    on_both.suite([case(name, output={"matches": ".*"}) for name in ("edited", "asked_anew", "new_context")])
    on_both.run()
    last_pass = on_both.run().run.id
    agent.script = answer("broken")
    on_both.run()
    edited = case("edited", output={"contains": "1042"})
    on_both.suite([edited, case("asked_anew", input="x"), case("new_context", context={"a": 1}), case("never_run")])

    status, found = audit(on_both)

    assert (status, list(verdicts(found).values())) == (0, [True, None, None, None])
    assert found["edited"]["run_id"] == last_pass


def test_a_flaky_cases_passing_trial_counts_with_its_own_placeholders(workspace, new_server):
    fails_first = in_turn(False, True, False)
    agent = new_server(lambda request: answer(request.json["input"] if fails_first(request) else "no"))
    workspace.configure(agent.url)
    workspace.suite([{"name": "a", "input": "{{trial_id}}", "output": {"equals": "{{trial_id}}"}}])
    workspace.run(trials=3)

    assert verdicts(audit(workspace)[1]) == {"a": True}


def test_a_limit_past_the_timeout_and_a_pattern_without_an_example_are_not_auditable(workspace, new_server):
    cases = {"slow": {"max_seconds": 500}, "impossible": {"output": {"not_matches": "a^b"}}}
    run_cases(workspace, new_server(answer(ANSWER)), cases)

    status, found = audit(workspace)

    assert (status, verdicts(found)) == (0, {"slow": None, "impossible": None})
    assert found["slow"]["not_auditable"][0]["reason"] == "the timeout of 120 s ends a trial first"


def test_what_the_released_version_stored_is_audited(workspace, new_server, tmp_path_factory):
    workspace.configure(new_server(answer(ANSWER, "t")).url)
    workspace.suite(
        [case("a", output={"matches": ".*"}), case("talk", input=["1", "2"]), case("split", input=["1", "2"])]
    )
    with using_release(workspace, extract_release(tmp_path_factory.mktemp("release"))):
        assert workspace.evald("run").returncode == 0
    split = {"name": "split", "turns": [{"input": "1", "expected_tool_calls": ["t"]}, "2"]}
    workspace.suite([case("a", output={"matches": ".*"}), case("talk", input=["1", "2"]), split])

    _, found = audit(workspace)

    assert verdicts(found) == {"a": False, "talk": True, "split": None}
    assert "without its turns" in found["split"]["not_auditable"][0]["reason"]


def test_the_latest_findings_are_stored_and_go_with_their_run(on_both, new_server):
    agent = new_server(answer(ANSWER))
    run_cases(on_both, agent, {"a": {"output": {"matches": ".*"}}})
    audit(on_both)
    on_both.suite([{"name": "a", "input": "a", "output": {"contains": "1042"}}])
    _, found = audit(on_both)
    on_both.run()

    with on_both.database() as database:
        stored = asyncio.run(database.read(stored_audits, "test", "suite", ["a"]))["a"]
        asyncio.run(prune(database, before=utc_now() + timedelta(days=1)))
        left = asyncio.run(database.read(stored_audits, "test", "suite", ["a"]))

    assert (stored.audit.to_json(), left) == (found["a"], {})
    assert stored.case_identity == on_both.load().suites["suite"].cases[0].identity


def test_the_report_leads_with_what_to_fix_and_keeps_text_as_text(workspace, new_server):
    workspace.write(".env", "AGENT_TOKEN=s3cret-value-of-the-agent")
    agent = new_server(answer("[/bold] \x1b[2J s3cret-value-of-the-agent"))
    workspace.configure({"type": "http", "url": agent.url, "headers": {"Authorization": "${AGENT_TOKEN}"}})
    workspace.suite([{"name": "[red]a", "input": "x", "output": {"matches": ".*"}}])
    workspace.evald("run")
    workspace.suite([{"name": "[red]a", "input": "x", "output": {"matches": ".*", "contains": "absent"}}])

    done = workspace.evald("audit")

    assert done.returncode == 1
    assert done.stdout.startswith('\nCan\'t fail\n  [red]a\n    output.matches: ".*"\n      Survived: an unrelated')
    assert "[/bold]" in done.stdout
    assert "[redacted]" in done.stdout
    assert "\x1b" not in done.stdout
    assert max(map(len, done.stdout.splitlines())) <= 80
    assert [workspace.evald("audit", *bad).returncode for bad in (["nothing"], ["--name", "b"])] == [2, 2]


def test_every_case_of_the_starter_can_fail(workspace):
    for command in ("init", "run"):
        workspace.evald(command)

    status, found = audit(workspace)

    assert (status, set(verdicts(found).values())) == (0, {True})
