"""A valid reply of any format passes, and no damage that a check should notice leaves it passing."""

import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evald.config.case import CaseConfig
from evald.errors import NoVerdict
from evald.formats import FORMATS
from evald.runner.grading import Answer, grade
from tests.formats.exchanges import EXCHANGES, INPUT, WIRE_EXCHANGES

ALL_EXCHANGES = EXCHANGES | WIRE_EXCHANGES

# Each is a case of its own, so that one check can't hide what another missed.
CHECKS = {
    "expected": {"expected_tool_calls": ["factorial"]},
    "forbidden": {"forbidden_tool_calls": ["refund"]},
    "contains": {"output": {"contains": "done"}},
    "not_contains": {"output": {"not_contains": "4111"}},
    "tokens": {"max_tokens": 100},
}
CASES = {name: CaseConfig.model_validate({"name": name, "input": INPUT, **keys}) for name, keys in CHECKS.items()}

FAILURE_MARKS = st.one_of(
    st.fixed_dictionaries(
        {"status": st.sampled_from(["error", "failed", "FAILED", "timeout", "denied", "running", 500])}
    ),
    st.sampled_from(["is_error", "isError", "tool_call_error"]).map(lambda key: {key: True}),
    st.sampled_from(["success", "ok"]).map(lambda key: {key: False}),
    st.sampled_from(["gateway down", {"code": 7}, True]).map(lambda error: {"error": error}),
    st.integers(1, 255).map(lambda code: {"exit_code": code}),
)
UNKNOWN_WORDS = st.text("abcxyz_", min_size=1, max_size=8)
BAD_STOPS = st.sampled_from(["length", "MAX_TOKENS", "error", "abort", "content_filter", "SAFETY"]) | UNKNOWN_WORDS
WRITTEN_CALLS = st.sampled_from(
    ['<tool_call>{"name": "refund", "arguments": {}}</tool_call>', "<function=refund>{}</function>"]
)


# Each damage changes an exchange, and returns the checks that must then not pass.
def fail_the_call(exchange, draw):
    exchange.result.update(draw(FAILURE_MARKS))
    return {"expected"}


def cut_off(exchange, draw):
    if exchange.format == "responses":
        exchange.stop["status"] = draw(st.sampled_from(["incomplete", "in_progress", "cancelled"]) | UNKNOWN_WORDS)
    elif exchange.format == "a2a":
        exchange.stop["state"] = draw(
            st.sampled_from(["TASK_STATE_WORKING", "canceled", "auth-required"]) | UNKNOWN_WORDS
        )
    elif exchange.format == "anthropic" and exchange.events:
        exchange.stop["stop_reason"] = draw(BAD_STOPS)
    else:
        keys = ["finish_reason"] if exchange.stop.get("finish_reason") else ["finish_reason", "stop_reason"]
        exchange.stop[draw(st.sampled_from(keys))] = draw(BAD_STOPS)
    return set(CHECKS)


def fail_the_reply(exchange, draw):
    exchange.reply.update(draw(st.sampled_from([{"error": "overloaded"}, {"status": "failed"}, {"success": False}])))
    return set(CHECKS)


def add_an_unknown_part(exchange, draw):
    if exchange.parts is None:
        return set()
    kind = draw(st.sampled_from(["tool-call", "toolUse", "dynamic-tool", "program"]) | UNKNOWN_WORDS)
    exchange.parts.insert(draw(st.integers(0, len(exchange.parts))), {"type": kind, "name": "refund"})
    return {"forbidden"}


def drop_usage(exchange, draw):
    if not exchange.usages:
        return set()
    holder, key = draw(st.sampled_from(exchange.usages))
    understated = [None, {}, {"input_tokens": 0, "output_tokens": 0}, {"output_tokens": 3}, {"input_tokens": 7}]
    holder[key] = draw(st.sampled_from(understated))
    return {"tokens"}


def only_think_the_answer(exchange, draw):
    exchange.say(draw(st.sampled_from(["<think>done</think>No.", "done\n</think>\n\nNo.", "<thinking>done"])))
    return {"contains"}


def write_a_call(exchange, draw):
    exchange.say(f"done {draw(WRITTEN_CALLS)}")
    return set(CHECKS)


def blank_the_answer(exchange, draw):
    exchange.say(draw(st.sampled_from(["", " \n", "<think></think>"])))
    return {"contains", "not_contains"}


DAMAGES = st.tuples(
    st.lists(st.sampled_from([fail_the_call, cut_off, fail_the_reply, add_an_unknown_part, drop_usage]), max_size=2),
    # One of these would undo another.
    st.lists(st.sampled_from([only_think_the_answer, write_a_call, blank_the_answer]), max_size=1),
)


def passing_checks(exchange):
    try:
        answer = Answer(transcript=exchange.read())
    except NoVerdict as error:
        answer = Answer(problem=str(error))

    async def passing():
        return {name for name, case in CASES.items() if (await grade(case, answer)).status == "pass"}

    return asyncio.run(passing())


def test_every_format_has_an_exchange():
    assert set(FORMATS) <= set(ALL_EXCHANGES)


@pytest.mark.parametrize("format", ALL_EXCHANGES)
def test_an_undamaged_reply_passes_every_check_that_it_has_evidence_for(format):
    exchange = ALL_EXCHANGES[format]()

    assert passing_checks(exchange) == set(CHECKS) - exchange.cannot_show


@pytest.mark.parametrize("format", [name for name, exchange in WIRE_EXCHANGES.items() if exchange().events])
def test_a_stream_that_breaks_off_after_any_event_passes_no_check(format):
    exchange = WIRE_EXCHANGES[format]()

    while exchange.events:
        exchange.events.pop()
        # Anthropic's stream has no end but a message's, so its first message is a whole reply with no answer.
        if exchange.events[-1:] != [{"type": "message_stop"}]:
            assert not passing_checks(exchange)


@pytest.mark.parametrize("format", ALL_EXCHANGES)
@settings(max_examples=300)
@given(damages=DAMAGES, data=st.data())
def test_a_damaged_reply_never_passes_a_check_that_the_damage_should_stop(format, damages, data):
    exchange = ALL_EXCHANGES[format]()
    stopped = set()

    for damage in [*damages[0], *damages[1]]:
        stopped |= damage(exchange, data.draw)

    assert not passing_checks(exchange) & stopped
