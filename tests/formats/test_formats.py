import anthropic.types as claude
import pytest
from anthropic.types import beta
from openai.types import chat, responses
from openai.types.responses.response_output_item import McpApprovalRequest, McpCall

from evald.errors import NoVerdict, Transient
from evald.formats import FORMATS, read_reply
from evald.records.transcript import Usage
from tests.formats import samples as s
from tests.targets.asking import calls_of


@pytest.mark.parametrize("format", s.FORMATS)
def test_a_call_with_a_linked_result_is_clean(format):
    transcript = read_reply(format, s.conversation(format, "c1"))

    (call,) = transcript.tool_calls
    assert (call.name, call.arguments, call.status, call.result) == ("factorial", {"n": 10}, "ok", "3628800")
    assert transcript.output == "done"


@pytest.mark.parametrize(
    ("written", "read_as"), [(written, read_as) for written in s.FORMATS for read_as in FORMATS if read_as != written]
)
def test_a_reply_in_another_format_is_an_error(written, read_as):
    with pytest.raises(NoVerdict, match=f"the reply isn't in the {read_as} format"):
        read_reply(read_as, s.conversation(written, "c1"))


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "reply", [None, [], "text", 7, {}, {"detail": "Not Found"}, {"output": [{"a": 1}], "object": "response"}], ids=repr
)
def test_a_reply_with_no_answer_in_it_is_an_error(format, reply):
    with pytest.raises(NoVerdict, match=f"the reply isn't in the {format} format"):
        read_reply(format, reply)


@pytest.mark.parametrize(
    ("format", "reply"),
    [
        ("openai", s.chat_completion(s.chat_says(None, s.chat_call()), "tool_calls")),
        ("openai", {"messages": [s.chat_says(None, s.chat_call()), s.chat_result("another")]}),
        ("responses", s.response(s.response_call())),
        ("responses", s.response(s.response_call(), s.response_result("fc_1"))),
        ("anthropic", s.claude_says(s.claude_call(), stop_reason="tool_use")),
        ("anthropic", {"messages": [s.claude_says(s.claude_call()), s.claude_result(status="running")]}),
        ("langgraph", {"messages": [s.graph_call(), s.graph_result("another")]}),
    ],
)
def test_a_call_without_its_own_result_is_only_requested(format, reply):
    assert calls_of(read_reply(format, reply)) == ["factorial:requested"]


@pytest.mark.parametrize(
    ("format", "reply"),
    [
        ("anthropic", {"messages": [s.claude_says(s.claude_call()), s.claude_result(is_error=True)]}),
        ("anthropic", {"messages": [s.claude_says(s.claude_call()), s.claude_result(status="failed")]}),
        ("langgraph", {"messages": [s.graph_call(), s.graph_result(status="error")]}),
    ],
)
def test_a_result_with_an_error_mark_is_a_failed_call(format, reply):
    assert calls_of(read_reply(format, reply)) == ["factorial:error"]


@pytest.mark.parametrize("written", ['{"n": 1', "[1]", "null"])
@pytest.mark.parametrize("format", ["evald", "openai", "responses", "langgraph"])
def test_arguments_that_are_no_json_object_are_kept_and_the_call_is_not_clean(format, written):
    invalid = {"id": "c1", "name": "factorial", "args": written, "error": None}
    reply = {
        "evald": {"output": "", "tool_calls": [{"name": "factorial", "arguments": written}]},
        "openai": {"messages": [s.chat_says(None, s.chat_call(arguments=written)), s.chat_result()]},
        "responses": s.response(s.response_call(arguments=written), s.response_result()),
        "langgraph": {"messages": [s.graph_says(invalid_tool_calls=[invalid]), s.graph_result()]},
    }[format]

    (call,) = read_reply(format, reply).tool_calls

    assert (call.arguments, call.status) == (written, "error")


@pytest.mark.parametrize(
    ("format", "reply", "words"),
    [
        ("openai", s.chat_completion(s.chat_says("It is 36"), "length"), "finish_reason is length"),
        ("openai", s.chat_completion(s.chat_says(""), "content_filter"), "finish_reason is content_filter"),
        ("responses", s.response(status="incomplete", incomplete_details={"reason": "max_output_tokens"}), "max_out"),
        ("responses", s.response(status="queued"), "queued"),
        ("anthropic", s.claude_says("It is 36", stop_reason="max_tokens"), "stop_reason is max_tokens"),
        ("anthropic", s.claude_says("Searching", stop_reason="pause_turn"), "stop_reason is pause_turn"),
        ("langgraph", {"messages": [s.graph_call()], "__interrupt__": [{"value": "sure?"}]}, "paused.*sure"),
    ],
)
def test_an_unfinished_answer_is_an_error_that_is_not_retried(format, reply, words):
    with pytest.raises(NoVerdict, match=words) as raised:
        read_reply(format, reply)

    assert raised.type is NoVerdict


@pytest.mark.parametrize(
    ("format", "reply"),
    [
        ("openai", {"error": {"message": "overloaded"}}),
        ("responses", s.response(status="failed", error={"code": "server_error", "message": "overloaded"})),
        ("anthropic", s.wire(claude.ErrorResponse(type="error", error={"type": "api_error", "message": "overloaded"}))),
        ("langgraph", {"__error__": {"error": "APIError", "message": "overloaded"}}),
    ],
)
def test_a_failure_reported_inside_a_reply_is_worth_a_retry(format, reply):
    with pytest.raises(Transient, match="overloaded"):
        read_reply(format, reply)


@pytest.mark.parametrize(
    ("format", "reply", "usage"),
    [
        ("evald", {"output": "", "model": "m", "usage": {"input_tokens": 7, "output_tokens": 3}}, Usage(7, 3)),
        ("openai", s.chat_completion(s.chat_says("")), Usage(7, 3)),
        ("responses", s.response(), Usage(7, 3)),
        ("anthropic", s.claude_says("", cache_creation_input_tokens=10, cache_read_input_tokens=100), Usage(117, 3)),
        ("anthropic", s.conversation("anthropic", "earlier", "c1"), Usage(14, 6)),
        ("langgraph", s.conversation("langgraph", "earlier", "c1"), Usage(14, 6)),
    ],
)
def test_the_model_and_the_last_turns_tokens_are_read(format, reply, usage):
    transcript = read_reply(format, reply)

    assert (transcript.model, transcript.usage) == ("m", usage)


def test_calls_that_are_not_shown_differ_from_none_made():
    assert read_reply("evald", {"output": "hi"}).tool_calls is None
    assert read_reply("evald", {"output": "hi", "tool_calls": []}).tool_calls == []
    assert read_reply("openai", s.chat_completion(s.chat_says("hi"))).tool_calls is None
    assert read_reply("openai", {"messages": [s.chat_says("hi")]}).tool_calls == []


def test_the_evald_format_keeps_a_calls_status_and_member_and_refuses_an_unknown_status():
    call = {"name": "t", "status": "paused", "member": "research/searcher"}

    assert calls_of(read_reply("evald", {"output": "", "tool_calls": [call]})) == ["research/searcher/t:paused"]
    with pytest.raises(NoVerdict, match=r'one of ok, .*not "failed"'):
        read_reply("evald", {"output": "", "tool_calls": [call | {"status": "failed"}]})


def test_chat_shows_a_refusal_custom_tools_and_the_older_functions():
    custom = chat.ChatCompletionMessageCustomToolCall(id="c1", type="custom", custom={"name": "sql", "input": "SELECT"})
    messages = [
        *(s.chat_says(None, custom), s.chat_result()),
        s.chat_says(function_call={"name": "old", "arguments": "{}"}),
        s.checked(chat.ChatCompletionFunctionMessageParam, role="function", name="old", content="1"),
        s.chat_says(refusal="I can't."),
    ]

    transcript = read_reply("openai", {"messages": messages})

    assert (calls_of(transcript), transcript.output) == (["sql:ok", "old:ok"], "I can't.")
    assert transcript.tool_calls[0].arguments == {"input": "SELECT"}


def test_responses_shows_hosted_tools_and_leaves_commentary_out():
    mcp = {"id": "1", "server_label": "wiki", "arguments": '{"q": "x"}'}
    search = {"id": "2", "type": "web_search_call", "action": {"type": "search", "query": "x"}}
    reply = s.response(
        s.response_says("Looking.", phase="commentary"),
        McpCall(type="mcp_call", name="find", output="found", **mcp),
        McpCall(type="mcp_call", name="edit", status="failed", **mcp),
        McpApprovalRequest(type="mcp_approval_request", name="delete", **mcp),
        responses.ResponseFunctionWebSearch(status="completed", **search),
        responses.ResponseFunctionWebSearch(status="failed", **search),
        s.response_says("done"),
    )

    transcript = read_reply("responses", reply)

    assert calls_of(transcript) == ["find:ok", "edit:error", "delete:paused", "web_search:ok", "web_search:error"]
    assert (transcript.output, transcript.tool_calls[3].arguments["query"]) == ("done", "x")


def test_anthropic_shows_server_and_mcp_tools():
    def search(id, content):
        return [
            claude.ServerToolUseBlock(type="server_tool_use", id=id, name="web_search", input={"query": "x"}),
            claude.WebSearchToolResultBlock(type="web_search_tool_result", tool_use_id=id, content=content),
        ]

    failure = claude.WebSearchToolResultError(type="web_search_tool_result_error", error_code="unavailable")
    reply = s.claude_says(*search("1", []), *search("2", failure), "done")
    reply["content"] += s.wire(
        [
            beta.BetaMCPToolUseBlock(type="mcp_tool_use", id="3", name="edit", server_name="wiki", input={}),
            beta.BetaMCPToolResultBlock(type="mcp_tool_result", tool_use_id="3", is_error=True, content="no"),
        ]
    )

    assert calls_of(read_reply("anthropic", reply)) == ["web_search:ok", "web_search:error", "edit:error"]
