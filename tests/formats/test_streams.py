"""Each streamed format's own events. test_damaged_replies.py holds them to the rules that all formats share."""

import json

import pytest

from evald.errors import NoVerdict, Transient
from evald.formats import read_turn
from evald.records.transcript import PendingTurn, ToolCall, Transcript, Usage
from evald.transport.streams import Event, EventStream
from tests.formats import samples as s
from tests.formats.exchanges import INPUT, WIRE_EXCHANGES
from tests.targets.asking import calls_of

STREAMS = {name: exchange() for name, exchange in WIRE_EXCHANGES.items() if exchange().events}


def read(format, *events, is_done=False, turn=None):
    return read_turn(format, EventStream([Event(data) for data in events], is_done), turn or PendingTurn(INPUT))


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_shows_its_texts_and_its_call(name):
    transcript = STREAMS[name].read()

    assert (transcript.shown_texts, calls_of(transcript)) == (["Let me see.", "done"], ["factorial:ok"])
    assert transcript.tool_calls[0].arguments == {"n": 10}


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_with_no_closing_event_is_retried_and_its_calls_are_seen(name):
    turn = PendingTurn(INPUT)

    with pytest.raises(Transient, match="broke off"):
        read(STREAMS[name].format, *STREAMS[name].events[:-1], turn=turn)

    assert [call.name for call in turn.seen_calls] == ["factorial"]


@pytest.mark.parametrize("name", STREAMS)
def test_an_agent_that_does_the_same_again_is_not_taken_for_history(name):
    first = STREAMS[name].read()

    assert STREAMS[name].read(PendingTurn(INPUT, [first])) == first


@pytest.mark.parametrize("name", STREAMS)
@pytest.mark.parametrize("format", ["evald", "openai", "responses", "anthropic", "ag_ui", "vercel", "a2a"])
def test_a_stream_in_another_format_is_an_error_that_says_so(name, format):
    other = "langgraph" if format == STREAMS[name].format else format

    with pytest.raises(NoVerdict, match=f"isn't in the {other} format"):
        read(other, *STREAMS[name].events, is_done=True)


def call_piece(arguments, name=None, **keys):
    return s.chat_chunk({"tool_calls": [{"function": {"name": name, "arguments": arguments}, **keys}]})


@pytest.mark.parametrize(
    "pieces",
    [
        [call_piece("", "a", index=0, id="1"), call_piece("{", "b", index=1, id="2"), call_piece("}", index=1)],
        [call_piece("{}", "a", index=0, id="1"), call_piece("{}", "b", index=0, id="2")],
        [call_piece("{}", "a"), call_piece("{}", "b")],
        [call_piece("{", "a", id="1"), call_piece("}", "a", id="1"), call_piece("{}", "b", id="2")],
    ],
    ids=["by index", "one index", "no index", "name repeated"],
)
def test_the_pieces_of_chat_calls_are_told_apart(pieces):
    transcript = read("openai", *pieces, s.chat_chunk({}, "tool_calls"), is_done=True)

    assert [(call.name, call.arguments) for call in transcript.tool_calls] == [("a", {}), ("b", {})]
    assert transcript.ends == "unanswered"


def test_chat_chunks_with_no_call_show_none_and_keep_reasoning_and_usage():
    usage = {"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 3}}
    deltas = [{"reasoning_content": "Hm."}, {"content": "Be"}, {"content": "rn"}]

    transcript = read("openai", {"choices": []}, *map(s.chat_chunk, deltas), s.chat_chunk({}, "stop"), usage)

    assert transcript == Transcript("Bern", None, "m", Usage(7, 3), reasoning="Hm.")


def test_an_answer_after_a_chat_call_is_the_answer():
    transcript = read("openai", call_piece("{}", "a"), s.chat_chunk({"content": "Done."}, "stop"))

    assert (transcript.output, transcript.ends, calls_of(transcript)) == ("Done.", "answered", ["a:requested"])


def test_a_later_stop_does_not_hide_a_cut_off_answer():
    with pytest.raises(NoVerdict, match="finish_reason is length"):
        read("openai", s.chat_chunk({"content": "Free"}, "length"), s.chat_chunk({}, "stop"), is_done=True)


def test_an_anthropic_stream_with_no_call_shows_none():
    assert read("anthropic", *s.claude_events(s.claude_says("Bern"))) == Transcript("Bern", None, "m", Usage(7, 3))


@pytest.mark.parametrize("listed", [0, 1], ids=["empty output", "message alone"])
def test_items_that_a_responses_last_event_leaves_out_count(listed):
    *events, last = s.response_events(s.conversation("responses", "c1"))
    last["response"]["output"] = last["response"]["output"][3 - listed :]

    transcript = read("responses", *events, last)

    assert (transcript.shown_texts, calls_of(transcript)) == (["done"], ["factorial:ok"])


def test_several_responses_in_a_stream_are_one_turn():
    first = s.response_events(s.response(s.response_call()))
    result = {"type": "response.output_item.done", "output_index": 0, "item": s.wire(s.response_result())}
    deltas = [{"type": "response.output_text.delta", "output_index": 0, "delta": piece} for piece in ("do", "ne")]
    opening, closing = s.response_events(s.response())

    transcript = read("responses", *first, result, opening, *deltas, closing)

    assert (transcript.output, calls_of(transcript), transcript.usage) == ("done", ["factorial:ok"], Usage(14, 6))


FINISHED = s.ag_ui_finished()
FAILED_RESULT = {"id": "result-c1", "role": "tool", "toolCallId": "c1", "content": "", "error": "declined"}
OUTCOME = json.dumps({"pydantic_ai": {"outcome": "failed"}})


def raw(kind, **keys):
    return {"type": "RAW", "event": {"event": kind, **keys}}


def snapshot(*messages):
    return {"type": "MESSAGES_SNAPSHOT", "messages": list(messages)}


@pytest.mark.parametrize(
    "marks",
    [
        [{"type": "REASONING_ENCRYPTED_VALUE", "entityId": "result-c1", "encryptedValue": OUTCOME}],
        [snapshot(*s.AG_UI_MESSAGES[:2], FAILED_RESULT)],
        [raw("on_tool_end", data={"output": {"tool_call_id": "c1", "status": "error"}})],
        [raw("on_tool_error", data={"tool_call_id": "c1"})],
        [raw("ToolCallError", tool={"tool_call_id": "c1"})],
        [
            {"type": "SUBAGENT_STARTED", "subagentRunId": "s", "name": "clerk", "parentToolCallId": "c1"},
            {"type": "SUBAGENT_ERROR", "subagentRunId": "s", "message": "boom"},
        ],
    ],
    ids=["pydantic-ai", "snapshot", "LangGraph's status", "LangGraph's error", "Agno", "sub-agent"],
)
def test_each_mark_of_a_failed_ag_ui_call_counts(marks):
    transcript = read("ag_ui", *s.ag_ui_call(), s.ag_ui_result(), *marks, *s.ag_ui_says("Done."), FINISHED)

    assert (calls_of(transcript), transcript.output) == (["factorial:error"], "Done.")


def test_arguments_that_lost_a_piece_are_taken_from_the_snapshot():
    start, _, *rest = s.ag_ui_call()

    (call,) = read("ag_ui", start, *rest, snapshot(*s.AG_UI_MESSAGES), FINISHED).tool_calls

    assert (call.arguments, call.status) == ({"n": 10}, "ok")


def test_ag_ui_chunks_go_on_without_ids_and_a_sub_agent_is_a_member():
    transcript = read(
        "ag_ui",
        {"type": "SUBAGENT_STARTED", "subagentRunId": "s", "name": "clerk"},
        {"type": "TOOL_CALL_CHUNK", "toolCallId": "c1", "toolCallName": "refund", "delta": "{", "subagentRunId": "s"},
        {"type": "TOOL_CALL_CHUNK", "delta": "}"},
        s.ag_ui_result(),
        {"type": "REASONING_MESSAGE_CHUNK", "delta": "Hm."},
        {"type": "TEXT_MESSAGE_CHUNK", "messageId": "m", "delta": "Do"},
        {"type": "TEXT_MESSAGE_CHUNK", "delta": "ne."},
        {"type": "TEXT_MESSAGE_CHUNK", "messageId": "u", "role": "user", "delta": "Thanks"},
        FINISHED,
    )

    assert (transcript.shown_texts, transcript.reasoning, calls_of(transcript)) == (
        ["Done."],
        "Hm.",
        ["clerk/refund:ok"],
    )


@pytest.mark.parametrize("streamed", [[], s.ag_ui_says("done", "other")], ids=["nothing", "the answer"])
def test_what_only_a_snapshot_shows_counts(streamed):
    transcript = read("ag_ui", *streamed, snapshot(*s.AG_UI_MESSAGES), FINISHED)

    assert (transcript.shown_texts, calls_of(transcript), transcript.ends) == (["done"], ["factorial:ok"], "answered")


@pytest.mark.parametrize("more", [[], [{"id": "u2", "role": "user", "content": INPUT}]], ids=["stale", "current"])
def test_the_earlier_turns_in_a_snapshot_do_not_count(more):
    turn = PendingTurn(INPUT, [Transcript("done", [ToolCall("factorial")], input=INPUT)])

    transcript = read("ag_ui", snapshot(*s.AG_UI_MESSAGES, *more), FINISHED, turn=turn)

    assert (transcript.output, transcript.tool_calls) == ("", [])


@pytest.mark.parametrize(
    ("ending", "ends", "statuses"),
    [
        ([s.ag_ui_finished(outcome={"type": "interrupt", "interrupts": [{"toolCallId": "c2"}]})], "paused", "rp"),
        ([s.ag_ui_finished(outcome="interrupt", interrupt={"reason": "sure?"})], "paused", "pp"),
        ([{"type": "CUSTOM", "name": "on_interrupt", "value": "sure?"}, FINISHED], "paused", "pp"),
        ([s.ag_ui_finished(outcome={"type": "success", "pendingToolCallIds": ["c1", "c2"]})], "unanswered", "rr"),
        ([{"type": "RUN_ERROR", "message": "No.", "code": "content_filter"}], "blocked", "rr"),
    ],
)
def test_an_ag_ui_run_has_the_ending_that_it_reports(ending, ends, statuses):
    transcript = read("ag_ui", *s.ag_ui_call("c1", "look"), *s.ag_ui_call("c2", "refund"), *ending)

    assert (transcript.ends, "".join(call.status[0] for call in transcript.tool_calls)) == (ends, statuses)


AG_UI_TEXT = s.ag_ui_says("Free")
VERCEL_TEXT = s.vercel_says("Free")
CUT_OFF = {"response_metadata": {"finish_reason": "length"}}
FINISH = {"type": "finish"}


@pytest.mark.parametrize(
    ("format", "events", "words", "is_retried"),
    [
        ("ag_ui", [*AG_UI_TEXT, s.ag_ui_finished(outcome={"type": "cancelled"})], "cancelled", False),
        ("ag_ui", [*AG_UI_TEXT, FINISHED, {"type": "RUN_ERROR", "message": "no order 503"}], "no order", False),
        ("ag_ui", [*AG_UI_TEXT, {"type": "RUN_ERROR", "message": "status_code: 503, model_name: m"}], "503", True),
        ("ag_ui", [*AG_UI_TEXT, FINISHED, {"type": "RUN_STARTED"}], "broke off", True),
        ("ag_ui", [*AG_UI_TEXT, {"type": "SUBAGENT_ERROR", "message": "boom"}, FINISHED], "boom", False),
        ("ag_ui", [*AG_UI_TEXT, '{"type": "TOOL_CALL_ST', FINISHED], "isn't valid JSON", False),
        ("ag_ui", [*AG_UI_TEXT, raw("on_chat_model_end", data={"output": CUT_OFF}), FINISHED], "length", False),
        ("vercel", [*VERCEL_TEXT, {"type": "abort"}], "aborted", False),
        ("vercel", [*VERCEL_TEXT, {"type": "error", "errorText": "boom"}, FINISH], "boom", False),
        ("vercel", [*VERCEL_TEXT, FINISH | {"finishReason": "length"}, FINISH], "length", False),
        ("vercel", VERCEL_TEXT, "broke off", True),
        ("anthropic", [{"type": "error", "error": {"type": "overloaded_error"}}], "overloaded", True),
        ("responses", [{"type": "response.failed", "response": {"error": {"message": "boom"}}}], "boom", True),
        ("responses", [{"type": "error", "message": "boom"}], "boom", True),
        ("openai", [s.chat_chunk({"content": "Free"}, "error") | {"error": "boom"}], "boom", True),
    ],
)
def test_a_run_that_did_not_finish_is_an_error_even_after_done(format, events, words, is_retried):
    with pytest.raises(NoVerdict, match=words) as raised:
        read(format, *events, is_done=True)

    assert isinstance(raised.value, Transient) == is_retried


@pytest.mark.parametrize(
    ("event", "hides_calls"),
    [
        ({"type": "CUSTOM", "name": "progress", "value": 1}, False),
        ({"type": "RAW", "event": {"event": "on_tool_start", "name": "factorial"}}, False),
        ({"type": "RAW", "event": {"event": "on_tool_start", "name": "refund"}}, True),
        ({"type": "CUSTOM", "name": "tool_used", "value": "refund"}, True),
    ],
)
def test_an_applications_own_event_hides_calls_only_if_it_may_be_one(event, hides_calls):
    transcript = read("ag_ui", event, *s.ag_ui_call(), s.ag_ui_result(), *AG_UI_TEXT, FINISHED)

    assert transcript.shows_all_calls != hides_calls


@pytest.mark.parametrize(
    ("chunk", "status"),
    [
        (s.vercel_result() | {"preliminary": True}, "requested"),
        ({"type": "tool-output-error", "toolCallId": "c1", "errorText": "boom"}, "error"),
        (s.vercel_call() | {"type": "tool-input-error", "errorText": "bad"}, "error"),
        ({"type": "tool-output-denied", "toolCallId": "c1"}, "refused"),
        ({"type": "tool-approval-request", "toolCallId": "c1", "approvalId": "a"}, "paused"),
    ],
)
def test_a_vercel_call_has_the_status_of_its_last_chunk(chunk, status):
    start = {"type": "tool-input-start", "toolCallId": "c1", "toolName": "factorial"}

    assert calls_of(read("vercel", start, s.vercel_call(), chunk, FINISH)) == [f"factorial:{status}"]


def test_the_text_parts_of_one_vercel_step_are_one_answer_and_done_closes_a_stream_with_no_start():
    parts = [*s.vercel_says("Be")[1:], *s.vercel_says("rn")[1:]]

    assert read("vercel", *parts, is_done=True).shown_texts == ["Bern"]


def test_a_list_of_events_is_read_as_a_stream():
    assert read_turn("vercel", [*VERCEL_TEXT, FINISH], PendingTurn(INPUT)).output == "Free"
