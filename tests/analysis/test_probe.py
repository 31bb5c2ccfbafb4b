import json

import pytest

from evald.analysis.probe.paths import guess_extract
from evald.transport.streams import Event, EventStream
from tests.support.servers import Reply, answer, completion, in_turn

WHERE = "Where is order 1042?"


def probe(workspace, *arguments, env=None):
    done = workspace.evald("probe", *arguments, "--json", env=env)
    assert done.returncode != 2, done.stderr
    return done.returncode, json.loads(done.stdout)


def with_memory():
    said = {}

    def reply(request):
        said.setdefault(request.json["session_id"], []).append(request.json["input"])
        return answer(said[request.json["session_id"]][0], "look", model="m-1")

    return reply


def test_it_sends_two_turns_needs_no_suite_and_stores_nothing(workspace, new_server):
    agent = new_server(with_memory())
    workspace.configure(agent.url)

    status, found = probe(workspace, "agent")

    assert (status, found["format"], found["model"], found["remembers"]) == (0, "evald", "m-1", True)
    assert ([call["name"] for call in found["tool_calls"]], found["config"]) == (["look", "look"], None)
    assert (len(agent.requests), (workspace.folder / ".evald").exists()) == (2, False)


def test_it_says_what_is_forgotten_and_what_cannot_be_seen(workspace, new_server):
    workspace.configure(new_server({"output": "Hi \x1b[2J[bold]"}).url)

    shown = workspace.evald("probe", "test/agent").stdout

    assert all(words in shown for words in ("not remembered", "Tool calls. A check of them is an error", "[bold]"))
    assert "\x1b" not in shown


def test_a_second_turn_that_fails_leaves_the_session_unknown(workspace, new_server):
    workspace.configure(new_server(in_turn(answer("Hi"), Reply(status=503))).url)

    status, found = probe(workspace, "agent")

    assert (status, found["output"], found["remembers"], "HTTP 503" in found["error"]) == (0, "Hi", None, True)


@pytest.mark.parametrize("status", [401, 404, 503])
def test_with_no_answer_it_fails_and_guesses_nothing(workspace, new_server, status):
    agent = new_server(Reply(status=status))

    code, found = probe(workspace, agent.url)

    assert (code, found["output"], f"HTTP {status}" in found["error"], len(agent.requests)) == (1, None, True, 1)


def test_the_config_that_fits_keeps_the_users_variables(workspace, new_server):
    agent = new_server({"data": {"id": "a b", "final-answer": "Yes."}})
    target = {"type": "http", "url": agent.url, "headers": {"Authorization": "Bearer ${KEY}"}, "format": "openai"}
    workspace.configure(target)

    _, found = probe(workspace, "agent", env={"KEY": "sk-0123456789abcdef"})

    del target["format"]
    assert found["config"] == target | {"extract": {"output": 'data."final-answer"'}}
    assert "isn't in the openai format" in found["error"]


@pytest.mark.parametrize(
    ("needs", "refusal", "reply", "config"),
    [
        ("message", {"error": "message is required"}, {"reply": "Hi"}, {"extract": {"output": "reply"}}),
        ("model", Reply({"error": {"message": "provide a model"}}, 400), completion("Hi"), {"format": "openai"}),
        ("input", None, b"Hi", {"extract": {"output": "@"}}),
    ],
)
def test_it_finds_the_request_that_a_service_wants(workspace, new_server, needs, refusal, reply, config):
    agent = new_server(lambda request: reply if needs in request.json else refusal)

    _, found = probe(workspace, agent.url)

    assert (found["output"], found["config"] | config) == ("Hi", found["config"])


def test_where_nothing_fits_it_says_what_to_set(workspace, new_server):
    agent = new_server(Reply(status=400))

    status, found = probe(workspace, agent.url)

    assert (status, "`body`" in found["advice"], len(agent.requests) <= 14) == (1, True, True)


def test_a_streams_progress_is_not_its_answer_and_its_calls_are_found():
    events = [{"type": "status", "text": "Busy"}] * 2 + [
        {"type": "tool", "tool": "t"},
        {"type": "final", "answer": "A"},
    ]

    paths = guess_extract(EventStream([Event(each) for each in events]), "Is it?")

    assert paths["output"] == "type == 'final' && answer"
    assert paths["tool_calls"] == "type == 'tool' && {name: tool, error: error} || `[]`"


def test_a_function_that_returns_another_format_is_told_which(workspace):
    workspace.write("app.py", "def ask(text): return {'messages': [{'type': 'ai', 'content': 'Hi'}]}")

    _, found = probe(workspace, "app:ask")

    assert found["config"] == {"type": "python", "object": "app:ask", "format": "langgraph"}


@pytest.mark.parametrize(("name", "said"), [("agnet", "Did you mean `agent`?"), ("a:b:c d", "neither a URL")])
def test_an_unknown_target_is_a_usage_error(workspace, name, said):
    workspace.configure("http://127.0.0.1:9")

    done = workspace.evald("probe", name)

    assert (done.returncode, said in done.stderr) == (2, True)


def test_a_streams_answer_is_looked_for_in_its_commonest_events():
    events = [{"type": "token", "text": "It "}, {"type": "token", "text": "is."}, {"type": "end", "text": "It is."}]

    paths = guess_extract(EventStream([Event(each) for each in events]), "Is it?")

    assert paths == {"output": "type == 'token' && text", "done": "type == 'end'"}


@pytest.mark.parametrize(
    ("path", "format", "blind_spot"),
    [
        ("/ag-ui", "ag_ui", "cut off"),
        ("/vercel", "vercel", "an agent that a tool runs"),
        ("/a2a", "a2a", "cut off"),
        ("/v1/chat/completions", "openai", "leaves out"),
        ("/answer", "extract", "cut off"),
    ],
)
def test_from_a_url_alone_it_finds_a_config_that_runs(shop, workspace, path, format, blind_spot):
    status, found = probe(workspace, shop.services_url + path, "--input", WHERE)

    assert (status, found["format"], found["output"], found["remembers"]) == (
        0,
        format,
        "Order 1042 has shipped.",
        True,
    )
    assert any(blind_spot in each for each in found["blind_spots"])
    workspace.configure(found["config"])
    workspace.suite([{"name": "a", "input": ["My order is 1042.", "Where is it?"], "output": {"contains": "shipped"}}])
    assert workspace.run().statuses == {"a": "pass"}


def test_an_objects_blind_spots_are_those_of_its_framework(shop, workspace):
    workspace.configure(shop.object("on_openai_agents:agent"))

    _, found = probe(workspace, "agent")

    assert (found["remembers"], found["tool_calls"][0]["name"], found["unseen"]) == (True, "get_order", [])
    assert "cut off" in found["blind_spots"][0]
