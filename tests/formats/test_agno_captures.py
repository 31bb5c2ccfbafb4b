"""Replies captured from a real AgentOS, served again with the status that they came with."""

import json

import pytest

from evald.errors import NoVerdict, Refused, Transient
from evald.formats import read_reply
from tests.support.needs import reference
from tests.support.servers import Reply
from tests.targets.asking import ask, calls_of

DELEGATE = "delegate_task_to_member:ok"
# The calls, a part of the answer, and the tokens.
GRADED = {
    "agent_clean": (["multiply:ok", "exponentiate:ok"], "2500", 330),
    "agent_no_tools": ([], "Hello, no tool needed.", 110),
    "agent_tool_error": (["fetch_report:error"], "offline", 220),
    "agent_error_then_retry": (["fetch_report:error", "fetch_report:ok"], "sales up", 330),
    "agent_soft_error": (["divide:ok"], "Division by zero", 220),
    "agent_bad_arguments": (["fetch_report:error"], "validation errors", 220),
    "agent_unknown_tool": (["no_such_tool:requested"], "does not exist", 220),
    "agent_refused": (["multiply:ok", "exponentiate:requested"], "limit reached", 330),
    "agent_get_run_after_stream": (["multiply:ok", "exponentiate:requested"], "limit reached", 330),
    "agent_history": (["add:ok"], "4.0", 220),
    "agent_continue_confirmed": (["delete_record:ok"], "record 7 deleted", 220),
    "agent_continue_rejected": (["delete_record:refused"], "rejected", 220),
    "team_clean": ([DELEGATE, "news-searcher/search_news:ok"], "small models", 440),
    "team_member_tool_error": ([DELEGATE, "news-searcher/search_news:error"], "offline", 440),
    "team_nested": ([DELEGATE, f"news-team/{DELEGATE}", "news-team/news-searcher/search_news:ok"], "small", 660),
}
PAUSED = {
    "agent_paused": ["delete_record:paused"],
    "team_member_paused": [DELEGATE, "records-clerk/delete_record:paused"],
}
UNGRADED = {
    "agent_provider_error": (Transient, "the run ended with an error: scripted provider failure"),
    "agent_provider_429": (Transient, "the run ended with an error"),
    "team_provider_error": (Transient, "the run ended with an error"),
    "team_member_provider_error": (Transient, "team member news-searcher ended with an error"),
    "agent_401": (Refused, "HTTP 401"),
    "agent_401_no_header": (Refused, "HTTP 401"),
    "agent_404": (Refused, "HTTP 404"),
    "team_404": (Refused, "HTTP 404"),
    "agent_json_body": (Refused, "HTTP 422"),
}


def captured(name):
    return json.loads(reference(f"agentos/{name}.json").read_bytes())


@pytest.fixture
def replay(new_server):
    def replayed(file):
        reply = Reply(reference(f"agentos/{file}").read_bytes(), captured("index")[file]["status"])
        return ask({"type": "agentos", "url": new_server(reply).url, "agent": "a"}, "hi")

    return replayed


def test_every_captured_run_that_is_no_stream_has_an_expectation_here():
    runs = {
        name.removesuffix(".json")
        for name, entry in captured("index").items()
        if name.endswith(".json")
        and "/runs" in entry["request"]["path"]
        and entry["request"].get("form", {}).get("stream") != "true"
    }

    assert runs == {*GRADED, *PAUSED, *UNGRADED}


@pytest.mark.parametrize("name", GRADED)
def test_a_completed_run_gives_its_calls_answer_model_and_tokens(replay, name):
    calls, said, tokens = GRADED[name]

    transcript = replay(f"{name}.json")

    assert (calls_of(transcript), transcript.model, transcript.usage.total) == (calls, "scripted-v1", tokens)
    assert said in transcript.output


@pytest.mark.parametrize("name", PAUSED)
def test_a_paused_run_names_the_call_that_waits(replay, name):
    transcript = replay(f"{name}.json")

    assert (transcript.ends, calls_of(transcript)) == ("paused", PAUSED[name])
    assert "paused: delete_record is waiting" in transcript.end_reason
    with pytest.raises(NoVerdict, match="paused: delete_record is waiting"):
        read_reply("agno", captured(name))


@pytest.mark.parametrize("name", UNGRADED)
def test_a_run_that_failed_or_was_refused_is_never_an_answer(replay, name):
    kind, words = UNGRADED[name]

    with pytest.raises(NoVerdict, match=words) as raised:
        replay(f"{name}.json")

    assert raised.type is kind


def test_a_stream_in_place_of_a_run_is_an_error(replay):
    with pytest.raises(NoVerdict, match="the reply isn't JSON: event:"):
        replay("agent_stream_omitted.sse")


def test_calls_keep_their_arguments_and_results():
    failed, clean = read_reply("agno", captured("agent_error_then_retry")).tool_calls

    assert (failed.arguments, failed.result) == ({"source": "primary"}, "primary store is offline")
    assert (clean.arguments, clean.result) == ({"source": "backup"}, "sales up 4 percent")


def test_only_the_history_mark_keeps_an_earlier_runs_calls_out():
    run = captured("agent_history")
    unmarked = run | {"messages": [message | {"from_history": False} for message in run["messages"]]}

    assert len(read_reply("agno", unmarked).tool_calls) > len(read_reply("agno", run).tool_calls)


def test_a_cancelled_run_is_an_error():
    with pytest.raises(NoVerdict, match="its status is CANCELLED"):
        read_reply("agno", captured("agent_clean") | {"status": "CANCELLED"})
