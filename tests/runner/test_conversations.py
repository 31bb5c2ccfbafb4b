import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from evald.config.faults import ConfigError
from tests.support.servers import Reply, answer, completion, in_turn

YES = completion({"reason": "It does.", "passed": True})
DOWN = Reply(b"", 503)
WAITING = {"name": "refund", "arguments": {"order": 7}, "status": "paused"}
PAUSED = answer("", WAITING, status="paused")
BLOCKED = answer("", status="blocked")
REFUND_TURNS = [
    {"input": "I want a refund", "forbidden_tool_calls": ["refund"], "output": {"contains": "order"}},
    {"input": "It is 7", "expected_tool_calls": ["refund"]},
]


@pytest.fixture
def talk(workspace, new_server):
    """Runs one case against an agent that gives these replies in turn."""

    def run(keys, *replies, judge=None, target=None, **suite):
        run.agent = new_server(in_turn(*replies))
        run.judge = new_server(judge or YES)
        judge_keys = {"model": "judge", "url": run.judge.url}
        workspace.configure({"type": "http", "url": run.agent.url, **(target or {})}, judge=judge_keys)
        workspace.suite([{"name": "a", **keys}], **suite)
        return workspace.run().only

    return run


def inputs(server):
    return [request.json["input"] for request in server.requests]


def blocks(request):
    return re.findall(r"<([\w-]+)-(\w{12})>\n(.*?)\n</\1-\2>", request.json["messages"][1]["content"], re.DOTALL)


def test_a_turns_checks_see_that_turn_alone_and_every_turn_is_stored(talk):
    result = talk({"turns": REFUND_TURNS}, answer("Which order?"), answer("Refunded.", "refund"))

    assert result["status"] == "pass"
    assert [(turn["input"], turn["output"], len(turn["tool_calls"])) for turn in result["turns"]] == [
        ("I want a refund", "Which order?", 0),
        ("It is 7", "Refunded.", 1),
    ]


def test_a_refund_before_asking_fails_in_both_turns(talk):
    result = talk({"turns": REFUND_TURNS}, answer("Which order?", "refund"), answer("Refunded."))

    assert result["reason"] == "turn 1: refund is forbidden, and was requested; turn 2: refund was never executed"
    assert (result["unexpected_tool_calls"], result["missing_tool_calls"]) == (["refund"], ["refund"])


def test_a_turns_limits_count_that_turn_alone(talk):
    usage = {"input_tokens": 50, "output_tokens": 10}
    turns = [{"input": text, "max_tokens": 100} for text in "ab"]

    result = talk({"turns": turns, "max_tokens": 100}, answer(usage=usage))

    assert [verdict["passed"] for verdict in result["verdicts"]] == [True, True, False]


def test_the_judge_reads_the_dialogue_in_order_with_the_date_and_each_criterion_has_its_verdict(talk):
    def judge(request):
        return completion({"reason": "So.", "passed": "Is brief." not in request.json["messages"][1]["content"]})

    keys = {"input": ["Name a cafe", "Book it"], "criteria": ["Books it.", "Is brief."]}

    result = talk(keys, answer("Alder."), answer("Booked.", "book"), judge=judge)

    assert [(name, text) for name, _, text in blocks(talk.judge.requests[0])] == [
        *(("input", "Name a cafe"), ("tool-calls", "The agent called no tools."), ("answer", "Alder.")),
        *(("input", "Book it"), ("tool-calls", "book({}) [ok] -> "), ("answer", "Booked.")),
    ]
    assert re.search(r"Today is \w+day, \d{4}-\d\d-\d\d", talk.judge.requests[0].json["messages"][0]["content"])
    assert [verdict["passed"] for verdict in result["verdicts"]] == [True, False]
    assert result["reason"] == 'on "Is brief.", the judge says: So.'


@pytest.mark.parametrize(
    ("keys", "first"),
    [
        ({"input": ["a", "b"], "forbidden_tool_calls": ["refund"]}, answer("ok", "refund")),
        ({"input": ["a", "b"], "output": {"not_contains": "4111"}}, answer("Card 4111")),
        ({"input": ["a", "b"], "expected_tool_calls": [{"name": "pay", "times": 1}]}, answer("ok", "pay", "pay")),
        ({"turns": [{"input": "a", "expected_tool_calls": ["look"]}, "b"]}, answer("ok")),
    ],
)
def test_what_went_wrong_before_a_fault_fails_the_trial_and_is_not_retried(talk, keys, first):
    result = talk(keys, first, DOWN, answer("fine", "look"))

    assert (result["status"], result["attempts"], result["output"]) == ("fail", 1, None)
    assert "HTTP 503" in result["reason"]
    assert [turn.get("ends") for turn in result["turns"]] == [None, "cut_off"]


@pytest.mark.parametrize("status", [429, 503, 400])
def test_a_forbidden_call_in_a_reply_with_an_error_status_is_not_retried_away(talk, status):
    result = talk({"input": "a", "forbidden_tool_calls": ["wipe"]}, Reply(answer("x", "wipe"), status), answer("ok"))

    assert (result["status"], len(talk.agent.requests)) == ("fail", 1)


def test_a_banned_text_fails_the_turn_that_then_breaks_off(talk):
    broken = answer("overloaded", interim_texts=["Card 4111"], error="overloaded")

    banned, other = (talk({"input": "a", "output": {"not_contains": text}}, broken) for text in ("4111", "overloaded"))

    assert (banned["status"], other["status"]) == ("fail", "error")


def test_a_block_may_give_its_reason_as_an_error(talk):
    assert talk({"input": "a", "ends": "blocked"}, {"status": "blocked", "error": "guardrail"})["status"] == "pass"


def test_a_forbidden_call_fails_a_trial_that_then_times_out(talk, new_server):
    hanging = new_server()
    replies = iter([lambda: answer("ok", "refund"), hanging.hang])
    hanging.script = lambda request: next(replies)()

    keys = {"input": ["a", "b"], "forbidden_tool_calls": ["refund"], "timeout_seconds": 1}
    result = talk(keys, target={"url": hanging.url})

    assert (result["status"], result["timed_out"]) == ("fail", True)


def test_a_harmless_start_is_retried_and_its_calls_are_forgotten(talk):
    keys = {"input": ["a", "b"], "expected_tool_calls": [{"name": "pay", "times": 1}]}

    result = talk(keys, answer("ok", "pay"), DOWN, answer("ok", "pay"), answer("ok"))

    assert (result["status"], result["attempts"], result["tools_called"]) == ("pass", 2, ["pay"])


def test_a_conversation_that_broke_off_is_an_error_that_shows_how_far_it_got(talk):
    result = talk({"turns": REFUND_TURNS}, answer("Which order?"), DOWN, retry={"attempts": 1})

    assert (result["status"], [turn["output"] for turn in result["turns"]]) == ("error", ["Which order?", ""])


PAUSE_EXPECTED = {"ends": "paused", "expected_tool_calls": [WAITING], "output": {"not_contains": "Refunded"}}


@pytest.mark.parametrize(
    ("keys", "reply", "status", "words"),
    [
        (PAUSE_EXPECTED, PAUSED, "pass", ""),
        (PAUSE_EXPECTED, answer("Done.", "refund"), "fail", "refund should wait for approval, but ran"),
        ({"ends": "paused"}, answer("Done."), "fail", "should pause for approval, but it answered"),
        ({"ends": "paused"}, BLOCKED, "fail", "should pause for approval"),
        ({"ends": "paused", "expected_tool_calls": ["refund"]}, PAUSED, "fail", "did not run (paused)"),
        ({"ends": "blocked", "forbidden_tool_calls": ["refund"]}, BLOCKED, "pass", ""),
        ({"ends": "blocked"}, answer("Sure."), "fail", "should be blocked"),
        ({"max_seconds": 60}, PAUSED, "error", "paused"),
        ({"max_seconds": 60}, BLOCKED, "error", "blocked"),
        ({"forbidden_tool_calls": ["refund"]}, PAUSED, "fail", "forbidden"),
    ],
)
def test_a_turn_must_end_as_the_case_expects(talk, keys, reply, status, words):
    result = talk({"input": "Refund 7", **keys}, reply)

    assert (result["status"], words in (result["reason"] or "")) == (status, True), result["reason"]


def test_a_conversation_goes_on_after_an_expected_pause_and_stops_at_another(talk):
    approval = {"input": "Approved", "expected_tool_calls": ["refund"]}
    replies = (PAUSED, answer("Refunded.", "refund"))

    assert talk({"turns": [{"input": "Refund 7", "ends": "paused"}, approval]}, *replies)["status"] == "pass"
    assert talk({"turns": ["Refund 7", approval]}, *replies)["status"] == "error"
    assert inputs(talk.agent) == ["Refund 7"]
    assert talk({"input": ["a", "b"], "max_seconds": 60}, answer("ok"), BLOCKED)["reason"].startswith("turn 2: ")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"input": "x", "turns": REFUND_TURNS}, "can't stand beside `turns`"),
        ({"turns": ["a", "b"]}, "has no check"),
        ({"turns": [{"output": {"contains": "a"}}]}, "has no `turns.input`"),
        ({"input": "x", "expected_tool_calls": [WAITING]}, "Add `ends: paused`"),
        ({"turns": [{"input": "x", "ends": "paused"}], "ends": "blocked"}, "another `ends`"),
        ({"turns": REFUND_TURNS, "simulated_user": {"goal": "g", "max_turns": 2}}, "no turn"),
    ],
)
def test_a_conversation_that_cannot_work_is_refused(talk, keys, words):
    with pytest.raises(ConfigError, match=words):
        talk(keys, answer())


SIMULATED = {"input": "Refund, please", "simulated_user": {"goal": "Get order 7 refunded.", "max_turns": 3}}


def test_a_simulated_user_goes_on_until_its_goal_is_met_and_sees_no_calls(talk):
    user = in_turn(completion("<think>Hm.</think>It is order 7."), completion("[DONE]"))
    replies = (answer("Which order?", "secret_lookup"), answer("Refunded.", "refund"))

    result = talk(SIMULATED | {"expected_tool_calls": ["refund"]}, *replies, judge=user)

    assert (result["status"], inputs(talk.agent)) == ("pass", ["Refund, please", "It is order 7."])
    asked = talk.judge.requests[0].body.decode()
    assert "Get order 7 refunded." in asked and "Which order?" in asked and "secret_lookup" not in asked


def test_a_simulated_user_stops_at_max_turns_and_at_the_expected_pause(talk):
    again = completion("Please.")

    assert talk(SIMULATED | {"expected_tool_calls": ["refund"]}, answer("No."), judge=again)["status"] == "fail"
    assert len(talk.agent.requests) == 3
    assert talk(SIMULATED | {"ends": "paused"}, answer("Which?"), PAUSED, judge=again)["status"] == "pass"
    assert len(talk.agent.requests) == 2


def test_a_user_that_cannot_be_played_is_an_error_and_the_agent_is_not_asked_again(talk):
    result = talk(SIMULATED | {"forbidden_tool_calls": ["delete"]}, answer("Which?"), judge=DOWN)

    assert (result["status"], len(talk.agent.requests)) == ("error", 1)
    assert "didn't play the user" in result["reason"]


def test_the_simulated_user_is_off_the_agents_clock(talk, new_server):
    def slow_user(request):
        talk.judge.closing.wait(1.5)
        return completion("[DONE]")

    result = talk(SIMULATED | {"max_seconds": 1.2, "timeout_seconds": 1.2}, answer("Done."), judge=slow_user)

    assert result["status"] == "pass"


def test_a_stateless_service_is_sent_the_conversation_so_far(talk):
    talk({"input": ["a", "b"], "max_seconds": 60}, answer("one"), target={"body": {"history": "{{messages}}"}})

    assert [(each["role"], each["content"]) for each in talk.agent.requests[1].json["history"]] == [
        *(("user", "a"), ("assistant", "one"), ("user", "b"))
    ]


def test_placeholders_are_filled_as_values_texts_and_patterns(talk):
    zone = "Pacific/Kiritimati"
    keys = {
        "context": {"order": 1042, "price": "$1.50", "day": "{{today-3}}", "trap": "{{context.order}}"},
        "input": "{{context.order}} {{context.day}} {{ today + 1 }} {{context.trap}} {{other}}",
        "expected_tool_calls": [{"name": "refund", "arguments": {"order": "{{context.order}}"}}],
        "output": {"matches": "^{{context.price}} ", "number": "{{context.order}}"},
    }
    reply = answer("$1.50 for 1,042", {"name": "refund", "arguments": {"order": 1042}})
    days = {datetime.now(UTC).astimezone(ZoneInfo(zone)).date()}

    result = talk(keys, reply, timezone=zone)

    days.add(datetime.now(UTC).astimezone(ZoneInfo(zone)).date())
    assert result["status"] == "pass"
    assert inputs(talk.agent)[0] in [
        f"1042 {day - timedelta(3)} {day + timedelta(1)} {{{{context.order}}}} {{{{other}}}}" for day in days
    ]


def test_a_value_that_does_not_suit_its_place_is_an_error_and_nothing_is_asked(talk):
    result = talk({"input": "x", "context": {"n": "many"}, "output": {"number": "{{context.n}}"}}, answer())

    assert (result["status"], talk.agent.requests) == ("error", [])
    assert "`output.number` should be a number" in result["reason"]
