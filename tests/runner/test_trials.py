import itertools
import json

import pytest
from sqlalchemy import select

from evald.store import tables
from tests.support.servers import Reply, answer, completion, in_turn
from tests.support.waiting import free_port
from tests.support.workspace import case

GOOD, BAD, BROKEN = answer("ok", "t", usage={"input_tokens": 8, "output_tokens": 2}), answer("no"), Reply(status=400)


def everything_stored(workspace):
    with workspace.database() as database, database.reading() as connection:
        return repr([connection.execute(select(table)).all() for table in tables.metadata.sorted_tables])


def test_a_trial_keeps_its_transcript_verdicts_model_usage_timing_and_versions(on_both, new_server):
    on_both.configure(new_server(GOOD | {"model": "m-1"}).url)
    on_both.suite([case("a", output={"equals": "ok"})])

    on_both.run()

    with on_both.database() as database, database.reading() as connection:
        trial, stored_case, target = (
            connection.execute(select(t)).one() for t in (tables.trials, tables.cases, tables.targets)
        )
    assert (trial.status, trial.model, trial.tokens, trial.attempts) == ("pass", "m-1", 10, 1)
    assert trial.duration_seconds > 0
    assert trial.started_at.tzinfo
    assert trial.transcript["tool_calls"][0]["name"] == "t"
    assert [(verdict["check"], verdict["passed"]) for verdict in trial.verdicts] == [("tools", True), ("output", True)]
    assert (trial.case_version, json.loads(stored_case.definition)["input"]) == (stored_case.version, ["a"])
    assert (trial.target_version, target.definition["type"]) == (target.version, "http")


def test_nul_and_lone_surrogates_are_stored_and_sent_visibly(on_both, new_server):
    odd = {"name": "t\0", "arguments": {"k\0": [{"\ud800": "v\udfff"}]}, "result": "r\0", "member": "m\ud800"}
    agent = new_server(answer("a\0b\ud83d", odd, model="m\0"))
    on_both.configure(agent.url, notify=[{"type": "webhook", "url": agent.url}])
    on_both.write(
        "config/suites/cases.jsonl", json.dumps(case("a", input="in\0\ud800", exact_match=True, output={"equals": "x"}))
    )
    on_both.suite("cases.jsonl", confirm=False)

    ran = on_both.night(reason="why\0")

    assert (ran.only["output"], ran.only["model"]) == ("a\\u0000b\\ud83d", "m\\u0000")
    assert agent.requests[0].json["input"] == "in\0\ud800"
    ((_, alert),) = ran.events
    assert "unexpected call to t\\u0000" in alert["cases"][0]["reason"]
    assert "\\ud83d" in alert["cases"][0]["reason"]


def test_a_token_that_comes_back_is_checked_as_it_came_and_reaches_no_row_or_output(workspace, new_server):
    token = "sk-live-0123456789"

    def echo(request):
        sent = request.headers["authorization"]
        if request.json["case"] == "refused":
            return Reply({"detail": "x" * 170 + sent}, 403)
        return answer(f"I was given {sent}", {"name": "t", "arguments": {sent: sent}, "result": sent}, model=sent)

    agent = new_server(echo)
    target = {"type": "http", "url": agent.url + "?key=${CRED}", "headers": {"Authorization": "Bearer ${CRED}"}}
    workspace.configure(target, notify=[{"type": "webhook", "url": agent.url}])
    workspace.suite([case("leaks", output={"not_contains": token}), case("refused")])

    done = workspace.evald("run", "-v", "--junit", "junit.xml", env={"CRED": token})

    assert "should not contain" in done.stdout
    assert "I was given [redacted]" in done.stdout
    assert (
        token[:10]
        not in done.stdout + done.stderr + everything_stored(workspace) + (workspace.folder / "junit.xml").read_text()
    )


@pytest.mark.parametrize(
    ("replies", "min_pass_rate", "status"),
    [
        ([GOOD] * 4, 1, "pass"),
        ([GOOD, GOOD, GOOD, BAD], 1, "fail"),
        ([BAD, GOOD, GOOD, GOOD], 0.75, "pass"),
        ([BAD, GOOD, GOOD, BAD], 0.75, "fail"),
        ([GOOD, GOOD, GOOD, BROKEN], 1, "error"),
        ([GOOD, BAD, GOOD, BROKEN], 0.75, "error"),
        ([BAD, BAD, GOOD, BROKEN], 0.75, "fail"),
        ([GOOD, GOOD, GOOD, answer("ok", "t", "drop")], 0.5, "fail"),
    ],
)
def test_several_trials_pass_by_their_rate_and_an_error_counts_for_neither_side(
    workspace, new_server, replies, min_pass_rate, status
):
    workspace.configure(new_server(in_turn(*replies)).url)
    workspace.suite([case("a", forbidden_tool_calls=["drop"])], trials=4, min_pass_rate=min_pass_rate)

    result = workspace.run(confirm=True).only

    assert (result["status"], result["trials"], result["trials_passed"]) == (status, 4, replies.count(GOOD))


def test_the_summary_gives_pass_hat_k_latency_and_tokens(workspace, new_server):
    scripts = {"steady": itertools.repeat(GOOD), "shaky": itertools.cycle([GOOD, BAD])}
    workspace.configure(new_server(lambda request: next(scripts[request.json["case"]])).url)
    workspace.suite([case("steady"), case("shaky")])

    summary = workspace.run(trials=4).run.summary

    assert summary.pass_hat_k == pytest.approx({"1": 0.75, "2": (1 + 1 / 6) / 2, "3": 0.5, "4": 0.5})
    assert (summary.input_tokens, summary.output_tokens) == (48, 12)
    assert 0 < summary.latency_median_seconds <= summary.latency_p95_seconds


def test_a_run_is_not_green_when_three_of_four_cases_could_not_be_graded(workspace, new_server):
    workspace.configure(new_server(lambda request: GOOD if request.json["case"] == "c0" else BROKEN).url)
    workspace.suite([case(f"c{n}") for n in range(4)])

    summary = workspace.run().run.summary

    assert [getattr(summary, key) for key in ("total", "passed", "failed", "errored", "status")] == [4, 1, 3, 3, "FAIL"]


def test_the_trial_id_is_the_same_in_input_and_expectations_and_new_for_each_trial(workspace, new_server):
    agent = new_server(lambda r: answer(r.json["input"], {"name": "t", "arguments": {"id": r.json["context"]["id"]}}))
    workspace.configure(agent.url)
    checks = {
        "expected_tool_call_arguments": {"t": {"id": "{{trial_id}}"}},
        "output": {"matches": "^make {{trial_id}}$"},
    }
    workspace.suite([case("a", input="make {{trial_id}}", context={"id": "{{trial_id}}"}, **checks)], trials=3)

    assert workspace.run().only["trials_passed"] == 3
    assert len({request.json["input"] for request in agent.requests}) == 3


@pytest.mark.parametrize(("budget", "sent"), [({"max_attempts": 3}, 3), ({"max_tokens": 15}, 2)])
def test_cases_past_the_budget_are_skipped_and_the_run_is_not_green(workspace, new_server, budget, sent):
    agent = new_server(GOOD)
    workspace.configure({"type": "http", "url": agent.url, "concurrency": 1})
    workspace.suite([case(f"c{n}") for n in range(5)], budget=budget)

    ran = workspace.run()

    assert list(ran.statuses.values()) == ["pass"] * sent + ["skipped"] * (5 - sent)
    assert (len(agent.requests), ran.run.summary.status, ran.cases["c4"]["skipped"]) == (sent, "FAIL", True)
    assert "budget" in ran.cases["c4"]["reason"]


def test_retries_spend_the_budget_too(workspace, new_server):
    agent = new_server(Reply(status=500))
    workspace.configure(agent.url)
    workspace.suite([case(f"c{n}") for n in range(3)], budget={"max_attempts": 4})

    workspace.run()

    assert len(agent.requests) == 4


def test_a_run_stops_spending_once_the_target_is_plainly_down(workspace, new_server):
    agent = new_server(Reply(status=503))
    workspace.configure(agent.url)
    workspace.suite([case(f"c{n}") for n in range(200)], retry={"attempts": 1})

    ran = workspace.run()

    assert set(ran.statuses.values()) == {"error"}
    assert len(agent.requests) <= 12
    assert sum(result["reason"] == "the target is down: HTTP 503" for result in ran.cases.values()) >= 188


@pytest.mark.parametrize("concurrency", [1, 32])
def test_broken_cases_that_stand_together_do_not_end_the_run(workspace, new_server, concurrency):
    agent = new_server(lambda request: Reply(status=500) if int(request.json["case"]) < 15 else GOOD)
    workspace.configure({"type": "http", "url": agent.url, "concurrency": concurrency})
    workspace.suite([case(str(n)) for n in range(300)], retry={"attempts": 1})

    assert workspace.run().run.summary.passed == 285


def test_a_dead_target_does_not_end_the_cases_of_another(workspace, new_server):
    targets = {
        "agent": {"type": "http", "url": new_server(GOOD).url},
        "dead": {"type": "http", "url": f"http://127.0.0.1:{free_port()}"},
    }
    workspace.configure("http://unused", environment={"targets": targets})
    workspace.suite([case(f"c{n}", target="dead" if n % 2 else "agent") for n in range(60)])

    assert list(workspace.run().statuses.values()) == ["pass", "error"] * 30


def test_a_dead_judge_stops_the_spending_on_cases_that_need_it_and_on_no_others(workspace, new_server):
    agent, judge = new_server(GOOD), new_server(Reply(status=500))
    workspace.configure(agent.url, judge={"model": "j", "url": judge.url, "concurrency": 2, "attempts": 1})
    workspace.suite(
        [case(f"judged{n}", criteria="Polite.") for n in range(100)] + [case(f"plain{n}") for n in range(20)]
    )

    ran = workspace.run()

    assert list(ran.statuses.values()) == ["error"] * 100 + ["pass"] * 20
    assert len(agent.requests) <= 20 + 16
    judge.script = completion({"reason": "fine", "passed": True})
    assert workspace.run().run.summary.passed == 120
