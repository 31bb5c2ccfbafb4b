"""Against a real AgentOS with JWT auth, workflows and LangGraph agents."""

import json

import jwt
import pytest

from evald.errors import Transient
from tests.support.rig import rig_server
from tests.support.servers import Reply
from tests.support.workspace import case
from tests.targets.asking import ask, calls_of, config_of, in_target_context, with_target

pytestmark = pytest.mark.xdist_group("agentos with JWT")
KEY = "a-signing-key-that-is-long-enough-for-HS256"
NO_NEWS = {"expected_tool_calls": None, "forbidden_tool_calls": ["search_*"]}


def token(*scopes):
    return jwt.encode({"sub": "ci-bot", "scopes": scopes or ["agent_os:admin"]}, KEY)


@pytest.fixture(scope="module")
def rig(model_url):
    with rig_server("agentos.py", "--model-url", model_url, "--jwt-key", KEY) as url:
        yield lambda **keys: {"type": "agentos", "url": url, "token": token(), **keys}


def run(workspace, targets, cases):
    workspace.write("config/evald.yaml", {"version": 1, "environments": {"test": {"targets": targets}}})
    workspace.suite(cases, target=next(iter(targets)), retry={"attempts": 2, "backoff_seconds": 0.01})
    return workspace.run()


def test_a_langgraph_agents_calls_are_read_from_its_stream_or_known_to_be_hidden(workspace, rig):
    targets = {
        "graph": rig(agent="graph"),
        "canned": rig(agent="canned"),
        "no lookup": rig(agent="graph", token=token("agents:run")),
    }
    headline = {"output": {"equals": "Result: Headline about AI: small models keep improving"}}
    cases = [
        case("clean", input="Any news?", expected_tool_calls=["search_news"], **headline),
        case("no call", input="Hello", **NO_NEWS),
        case("forbidden", input="Any news?", **NO_NEWS),
        case("raised", input="The report", expected_tool_calls=["fetch_report"]),
        case("outage", input="provider error 503", **NO_NEWS),
        case("hidden", input="Any news?", target="no lookup", **NO_NEWS),
        case("not streamed", input="Hi", target="canned", **NO_NEWS),
        {"name": "answer alone", "input": "Hi", "target": "canned", "output": {"equals": "We are closed."}},
    ]

    ran = run(workspace, targets, cases)

    assert ran.statuses == {
        **dict.fromkeys(["clean", "no call", "answer alone"], "pass"),
        **dict.fromkeys(["forbidden", "raised"], "fail"),
        **dict.fromkeys(["outage", "hidden", "not streamed"], "error"),
    }
    assert (ran.cases["outage"]["attempts"], ran.cases["clean"]["turns"][0]["tool_calls"][0]["arguments"]) == (
        2,
        {"query": "AI"},
    )
    assert "its stream has no text" in ran.cases["not streamed"]["reason"]


def test_a_workflow_is_graded_on_its_steps(workspace, rig):
    targets = {name: rig(workflow=name) for name in ("team", "function", "approval", "routed", "raises")}
    cases = [
        case("clean", input="Any news?", expected_tool_calls=["search_news"]),
        case("forbidden", input="Any news?", **NO_NEWS),
        case("no call", input="Hello", **NO_NEWS),
        case("function step", input="Hello", target="function", **NO_NEWS),
        case("paused", input="Delete record 7.", target="approval", ends="paused", **NO_NEWS),
        case("failed step", input="provider error 503", target="routed", **NO_NEWS),
        case("raises", input="Hello", target="raises", **NO_NEWS),
    ]

    assert run(workspace, targets, cases).statuses == {
        **dict.fromkeys(["clean", "no call", "paused"], "pass"),
        "forbidden": "fail",
        **dict.fromkeys(["function step", "failed step", "raises"], "error"),
    }


@pytest.mark.parametrize(
    ("keys", "model", "tools"),
    [
        ({"workflow": "team"}, "news: scripted-v1, searcher: scripted-v1", ["search_news"]),
        ({"workflow": "pure"}, "a: scripted-v1", None),
        ({"agent": "graph"}, None, None),
    ],
)
def test_what_is_known_without_a_run(rig, keys, model, tools):
    assert in_target_context(config_of(rig(**keys)).reported_model) == model
    names = with_target(rig(**keys), lambda target: target.tool_names())
    assert (names and [name for name in names if name != "delegate_task_to_member"]) == tools


def test_a_run_warns_once_that_the_tokens_subject_replaces_the_user(workspace, rig):
    keys = rig(agent="calculator", token=None, auth={"command": ["cat", "token"]})
    workspace.write("config/token", token())
    workspace.configure(keys)
    adds = {"input": "2+2", "expected_tool_calls": ["add"]}
    workspace.suite([case("a", **adds), case("b", **adds), case("c", context={"user_id": "ci-bot"}, **adds)])

    done = workspace.evald("run")
    as_that_user = workspace.evald("run", "--name", "c")

    assert (done.returncode, done.stderr.count("as the user `ci-bot`")) == (0, 1)
    assert (as_that_user.returncode, "ci-bot" in as_that_user.stderr) == (0, False)


def hosted(new_server, sdk, *events):
    stream = "".join(f"event: {event['event']}\ndata: {json.dumps(event)}\n\n" for event in events).encode()
    server = new_server(lambda request: Reply(stream) if request.method == "POST" else {"metadata": {"sdk": sdk}})
    return {"type": "agentos", "url": server.url, "agent": "a"}


def says(text):
    return {"event": "RunContent", "content": text}


STARTED = {"event": "ToolCallStarted", "tool": {"tool_call_id": "1", "tool_name": "search_news"}}
ENDED = {"event": "ToolCallCompleted", "tool": {"tool_call_id": "1", "tool_name": "search_news", "result": "none"}}
COMPLETED = {"event": "RunCompleted", "content": "One moment.No news."}


def test_a_streams_answer_is_its_last_text_and_an_unknown_adapter_may_hide_calls(new_server):
    events = [says("One moment."), STARTED, ENDED, says("No "), says("news."), COMPLETED]

    known, unknown = (ask(hosted(new_server, sdk, *events), "hi") for sdk in ("langgraph", "homemade"))

    assert (known.shown_texts, calls_of(known)) == (["One moment.", "No news."], ["search_news:ok"])
    assert (known.shows_all_calls, unknown.shows_all_calls) == (True, False)


def test_a_stream_that_breaks_off_is_an_error_that_keeps_its_calls(workspace, new_server):
    keys = hosted(new_server, "langgraph", STARTED, says("No news."))

    with pytest.raises(Transient, match="broke off before RunCompleted"):
        ask(keys, "hi")
    assert run(workspace, {"a": keys}, [case("a", **NO_NEWS)]).statuses == {"a": "fail"}
