"""What the `http` target sends in a protocol's conversation. tests/conformance has each protocol's real server."""

import re

import pytest
import yaml

from evald.errors import NoVerdict, Transient
from tests.formats import samples as s
from tests.formats.exchanges import WIRE_EXCHANGES
from tests.support.needs import ROOT
from tests.support.servers import Reply, answer, in_turn
from tests.support.workspace import case
from tests.targets.asking import ask
from tests.targets.streams import sse


def http(server, format, **keys):
    return {"type": "http", "url": server.url, "format": format, **keys}


def test_ag_ui_history_has_the_servers_ids_its_calls_and_its_state(new_server):
    state = {"type": "STATE_SNAPSHOT", "snapshot": {"cart": 1}}
    calls = [*s.ag_ui_call(parentMessageId="m1"), *s.ag_ui_call("never run"), s.ag_ui_result()]
    server = new_server(sse(*calls, state, *s.ag_ui_says("done", "m2"), s.ag_ui_finished()))

    ask(http(server, "ag_ui", options={"forwardedProps": {"case": "{{case}}"}}), "10!?", "two", session_id="s")

    first, second = (request.json for request in server.requests)
    assert second["messages"] == [
        *first["messages"],
        *s.AG_UI_MESSAGES[1:],
        {"id": "s-2", "role": "user", "content": "two"},
    ]
    assert (second["threadId"], second["state"], second["forwardedProps"]) == ("s", {"cart": 1}, {"case": "a-case"})
    assert first["runId"] != second["runId"]


def test_vercel_history_has_the_calls_and_their_results(new_server):
    server = new_server(sse(*WIRE_EXCHANGES["vercel"]().events))

    ask(http(server, "vercel", headers={"accept": "*/*"}), "one", "two")

    _, said, _ = server.requests[1].json["messages"]
    shown = [part.get("text") or part.get("output") for part in said["parts"] if part["type"] != "step-start"]
    assert (shown, server.requests[1].headers["accept"]) == (["Let me see.", 3628800, "done"], "*/*")


def test_a_refused_request_names_the_format(new_server):
    with pytest.raises(NoVerdict, match=r"HTTP 422.*in the vercel format: check `format`"):
        ask(http(new_server(Reply({"detail": "threadId"}, 422)), "vercel"), "hi")


def result(value):
    return {"jsonrpc": "2.0", "id": "1", "result": value}


def task(*arguments, **keys):
    return result({"task": s.a2a_task(*arguments, **keys)})


def older_task(state, text="Done."):
    artifacts = [{"artifactId": "a", "parts": [{"kind": "text", "text": text}]}]
    return result({"kind": "task", "id": "task-1", "status": {"state": state}, "artifacts": artifacts})


def update(text, **more):
    return result({"artifactUpdate": {"artifact": {"artifactId": "a", "parts": [{"text": text}]}, **more}})


def status(state, **keys):
    return result({"statusUpdate": {"status": s.a2a_task(state, **keys)["status"]}})


HISTORY = [s.a2a_says("Old."), s.a2a_says("hi", "ROLE_USER"), s.a2a_says("Done.")]


@pytest.mark.parametrize(
    ("reply", "texts"),
    [
        (task("completed", "Done.", says="Here it is."), ["Here it is.", "Done."]),
        (task("completed", says="Done."), ["Done."]),
        (result({"task": s.a2a_task("completed") | {"history": HISTORY}}), ["Done."]),
        (result({"message": s.a2a_says("Done.")}), ["Done."]),
        ({"message": {"role": "ROLE_AGENT", "parts": [{"data": {"n": 1}}]}}, ['{"n": 1}']),
        (older_task("completed"), ["Done."]),
        (result({"kind": "message", "role": "agent", "parts": [{"kind": "text", "text": "Done."}]}), ["Done."]),
        (
            sse(
                status("working", says="On it."),
                update("x"),
                update("Do"),
                update("ne.", append=True),
                status("completed"),
            ),
            ["On it.", "Done."],
        ),
    ],
    ids=["artifact", "status", "history", "message", "data, no JSON-RPC", "0.3", "0.3 message", "stream"],
)
def test_an_a2a_answer_is_found_wherever_it_may_be_and_shows_no_calls(new_server, reply, texts):
    transcript = ask(http(new_server(reply), "a2a"), "hi")

    assert (transcript.shown_texts, transcript.tool_calls, transcript.ends) == (texts, None, "answered")


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (task("working", "Done."), 'state is "working"'),
        (older_task("working"), 'state is "working"'),
        (task("auth_required", says="Sign in."), "auth-required.*Sign in"),
        (task("canceled", "Done."), "canceled"),
        (task("failed", "Done.", says="Sorry."), "Sorry"),
        (task("completed"), "no text"),
        ({"jsonrpc": "2.0", "error": {"code": -32603, "message": "boom"}}, "boom"),
    ],
)
def test_an_a2a_task_that_is_not_completed_is_an_error(new_server, reply, words):
    with pytest.raises(NoVerdict, match=words):
        ask(http(new_server(reply), "a2a"), "hi")


def test_an_a2a_stream_that_ends_while_the_task_works_has_broken_off(new_server):
    with pytest.raises(Transient, match="broke off"):
        ask(http(new_server(sse(status("working"), update("Done."))), "a2a"), "hi")


def test_a_working_task_is_fetched_until_it_ends(new_server):
    server = new_server(
        in_turn(task("submitted"), result(s.a2a_task("working")), result(s.a2a_task("completed", "Done.")))
    )

    assert ask(http(server, "a2a"), "hi").output == "Done."
    assert [request.json["method"] for request in server.requests] == ["SendMessage", "GetTask", "GetTask"]


def test_a_server_of_0_3_is_asked_again_in_its_own_version(new_server):
    unknown_method = {"jsonrpc": "2.0", "error": {"code": -32601, "message": "Method not found"}}
    server = new_server(in_turn(unknown_method, older_task("working"), older_task("completed")))

    assert ask(http(server, "a2a"), "hi").output == "Done."
    sent = [(request.json["method"], request.headers.get("a2a-version")) for request in server.requests]
    assert sent == [("SendMessage", "1.0"), ("message/send", None), ("tasks/get", None)]
    assert server.requests[1].json["params"]["message"]["parts"] == [{"kind": "text", "text": "hi"}]


def test_the_calls_that_adk_passes_on_are_neither_trusted_nor_the_answer(new_server):
    call = {"data": {"id": "1", "name": "refund", "args": {}}, "metadata": {"adk_type": "function_call"}}
    response = {"data": {"id": "1", "name": "refund", "response": {}}, "metadata": {"adk_type": "function_response"}}
    reply = result({"message": {"role": "ROLE_AGENT", "parts": [call, response, {"text": "Done."}]}})

    transcript = ask(http(new_server(reply), "a2a"), "hi")

    assert (transcript.output, transcript.tool_calls) == ("Done.", None)


def test_a_question_that_the_next_turn_answers_is_no_pause(workspace, new_server):
    def agent(request):
        message = request.json["params"]["message"]
        if (
            message.get("taskId") == "task-1"
            and message["contextId"] == "context-1"
            and message["parts"] != [{"text": "?"}]
        ):
            return task("completed", "Draft.", "Refunded.")
        return task("input_required", "Draft.", says="Which order?")

    workspace.configure(http(new_server(agent), "a2a"))
    asks = {"input": "Refund it.", "output": {"equals": "Which order?"}}
    refunded = {"input": "1042", "output": {"equals": "Refunded."}}
    workspace.suite(
        [
            {"name": "answered", "turns": [asks, refunded]},
            {"name": "expected", "turns": [asks | {"ends": "paused"}, refunded]},
            {"name": "last", "turns": [asks, asks | {"input": "?"}]},
            {"name": "alone", **asks},
            {"name": "expected last", "input": ["Refund it.", "?"], "ends": "paused"},
        ]
    )

    statuses = workspace.run().statuses

    assert [name for name, verdict in statuses.items() if verdict == "pass"] == [
        "answered",
        "expected",
        "expected last",
    ]


def documented(name, server, page="services.md"):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8").replace("http://127.0.0.1:8000", server.url)
    return yaml.safe_load(re.search(rf"```yaml\n({name}:.*?)```", text, re.DOTALL)[1])[name]


def test_the_documented_paths_read_a_stream_of_events(workspace, new_server):
    def agent(request):
        calls = [{"type": "tool", "tool": "refund", "args": {}}] if request.json["case"] == "refunds" else []
        end = [] if request.json["case"] == "cut" else [{"type": "end"}]
        return sse(*calls, {"type": "token", "text": "ok"}, *end)

    workspace.configure(documented("events", new_server(agent)))
    cases = [
        case(name, expected_tool_calls=None, forbidden_tool_calls=["refund"]) for name in ("refunds", "talks", "cut")
    ]
    workspace.suite(cases, retry={"attempts": 1})

    assert workspace.run().statuses == {"refunds": "fail", "talks": "pass", "cut": "error"}


def test_the_documented_auth_renews_a_token_that_is_refused(new_server):
    tokens = iter(["first-token", "second-token"])

    def service(request):
        if request.path == "/token":
            return {"access_token": next(tokens), "token_type": "Bearer"}
        return answer("Done.") if request.headers["authorization"] == "Bearer second-token" else Reply(b"", 401)

    assert ask(documented("guarded", new_server(service), "auth.md"), "hi").output == "Done."
