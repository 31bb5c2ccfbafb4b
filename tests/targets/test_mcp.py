import asyncio
import gzip
import re
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest
import uvicorn
import yaml

from evald.config.faults import ConfigError
from evald.errors import NoVerdict, Transient, Unavailable
from tests.formats import samples as s
from tests.support.needs import ROOT
from tests.support.servers import Reply, completion
from tests.support.waiting import free_port, wait_for
from tests.support.workspace import EVALD, case
from tests.targets.asking import ask, attempt, calls_of, with_target

BY_HAND = Path(__file__).with_name("mcp_by_hand.py")


def calls_what_it_is_told(request):
    """The input is the name of a tool, and may go on with its arguments. The answer is that tool's result."""
    last = request.json["messages"][-1]
    if last["role"] == "tool":
        return completion(last["content"])
    name, _, arguments = last["content"].partition(" ")
    return s.chat_completion(s.chat_says(None, s.chat_call(name=name, arguments=arguments)), "tool_calls")


@pytest.fixture
def model(new_server):
    return new_server(calls_what_it_is_told)


def by_hand(*quirks, **keys):
    return {"command": [sys.executable, "-S", str(BY_HAND), *quirks], **keys}


def target(model, *servers, **keys):
    return {"type": "openai", "model": "m", "url": model.url, "mcp": list(servers), **keys}


def started(folder):
    return [int(pid) for pid in (folder / "pids").read_text().split()]


def running(folder):
    def is_running(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(is_running, started(folder)))


@pytest.mark.parametrize("quirks", [[], ["modern"]], ids=["with a handshake", "without one"])
def test_each_kind_of_result_reaches_the_model_and_only_a_clean_one_is_ok(model, tmp_path, quirks):
    inputs = ["fails", "objects", "mixed", "structured", "unknown"]

    transcript = ask(target(model, by_hand(*quirks)), *inputs, folder=tmp_path)

    assert calls_of(transcript) == ["fails:error", "objects:error", "mixed:ok", "structured:ok", "unknown:refused"]
    assert [turn.output for turn in transcript.turns[:4]] == [
        "Error: out of paper",
        "Error: `n` is missing",
        "Look:\n[image: image/png]\nA",
        '{"n": 1}',
    ]
    assert running(tmp_path) == []


def test_every_page_of_tools_is_offered_in_a_form_that_providers_take(model, tmp_path):
    keys = target(model, by_hand(), tools=[{"name": "own", "result": 1}])

    async def work(client):
        return await client.tool_names(), await attempt(client, "admin_delete")

    names, transcript = with_target(keys, work, tmp_path)

    offered = [tool["function"] for tool in model.requests[0].json["tools"]]
    assert (names[0], names[-1], len(names), len(offered)) == ("own", "garbles", 12, 12)
    assert all(re.fullmatch(r"[\w-]{1,64}", tool["name"]) for tool in offered)
    assert offered[-1]["parameters"] == {"type": "object", "properties": {}}
    assert "admin.delete" in names
    assert calls_of(transcript) == ["admin.delete:ok"]


def test_a_command_gets_evalds_variables_its_own_and_its_folder(model, tmp_path, monkeypatch):
    monkeypatch.setenv("INHERITED", "a")
    (tmp_path / "sub").mkdir()

    transcript = ask(target(model, by_hand(env={"OWN": "b"}, cwd="sub")), "where", folder=tmp_path)

    assert transcript.output == f"{tmp_path / 'sub'} a b"


def test_attempts_side_by_side_have_a_process_each_which_the_next_reuses(model, tmp_path):
    async def work(client):
        together = await asyncio.gather(attempt(client, "count"), attempt(client, "count"))
        return [each.output for each in [*together, await attempt(client, "count")]]

    assert with_target(target(model, by_hand()), work, tmp_path) == ["1", "1", "2"]
    assert (len(started(tmp_path)), running(tmp_path)) == (2, [])


@pytest.mark.parametrize("other", [{"mcp": [by_hand(), by_hand()]}, {"tools": [{"name": "where", "result": 1}]}])
def test_a_clash_of_names_is_an_error_before_the_model_is_asked(model, tmp_path, other):
    with pytest.raises(Unavailable, match=r"both have a tool named where.*`prefix`"):
        ask(target(model, by_hand()) | other, "where", folder=tmp_path)

    assert (model.requests, running(tmp_path)) == ([], [])


def test_a_prefix_and_a_choice_of_tools_settle_a_clash(model, tmp_path):
    keys = target(model, by_hand(tools=["count"]), by_hand(tools=["count"], prefix="b_"))

    transcript = ask(keys, "count", "count", "b_count", "dies", folder=tmp_path)

    assert [call.result for call in transcript.tool_calls[:3]] == ["1", "2", "1"]
    assert calls_of(transcript)[2:] == ["b_count:ok", "dies:refused"]


@pytest.mark.parametrize(
    ("server", "words"),
    [
        ({"command": ["no-such-program"]}, "`no-such-program` did not start.*No such file"),
        (by_hand(cwd="nowhere"), "did not start.*nowhere"),
        (by_hand("broken"), "did not start: the process ended with status 1: .*No module named 'database'"),
        (by_hand("silent", start_timeout_seconds=0.3), "timed out after 0.3 s, which is its `start_timeout_seconds`"),
        (by_hand("endless"), "more than 100 pages"),
        (by_hand("empty"), "has no tools"),
        (by_hand(tools=["cuont"]), "no tool named cuont. Did you mean `count`?"),
    ],
)
def test_a_server_that_gives_no_tools_is_an_error_with_its_cause(model, tmp_path, server, words):
    (tmp_path / "pids").touch()

    with pytest.raises(Unavailable, match=words):
        ask(target(model, server), "count", folder=tmp_path)

    assert (model.requests, running(tmp_path)) == ([], [])


def test_a_server_that_breaks_in_a_call_costs_that_trial_alone(workspace, model):
    workspace.configure(target(model, by_hand(), concurrency=1))
    harmless = {"output": {"not_contains": "stupid"}}
    workspace.suite(
        [
            *({"name": name, "input": name, **harmless} for name in ("dies", "floods", "garbles")),
            {"name": "forbidden", "input": "dies", "forbidden_tool_calls": ["dies"]},
            {"name": "hangs", "input": "hangs", "timeout_seconds": 1, **harmless},
            case("count", expected_tool_calls=["count"]),
        ]
    )

    ran = workspace.run()

    assert list(ran.statuses.values()) == ["error", "error", "error", "fail", "error", "pass"]
    assert "status 1: the disk is on fire" in ran.cases["dies"]["reason"]
    assert "larger than the limit" in ran.cases["floods"]["reason"]
    assert "doesn't follow MCP" in ran.cases["garbles"]["reason"]
    assert "timed out" in ran.cases["hangs"]["reason"]
    assert running(workspace.folder / "config") == []


def test_a_servers_start_is_off_the_trials_clock(workspace, model):
    workspace.configure(target(model, by_hand("slow")))
    workspace.suite([case("count", expected_tool_calls=["count"], timeout_seconds=1.4)])

    assert workspace.run().only["status"] == "pass"


def test_a_server_that_hangs_ends_with_an_evald_that_is_killed(workspace, model):
    folder = workspace.folder / "config"
    workspace.configure(target(model, by_hand()))
    workspace.suite([case("hangs")])

    with subprocess.Popen([*EVALD, "run"], cwd=workspace.folder, env=workspace.env) as evald:
        try:
            wait_for((folder / "hanging").exists, seconds=90)
        finally:
            evald.send_signal(signal.SIGKILL)

    wait_for(lambda: running(folder) == [])


@pytest.mark.parametrize(
    ("server", "words"),
    [
        ({}, "exactly one of `command` and `url`"),
        ({"command": "python server.py"}, "should be a list"),
        ({"url": "http://127.0.0.1/mcp", "env": {"A": "b"}}, "`env`, which doesn't apply to a `url`"),
    ],
)
def test_a_bad_entry_is_a_config_error(workspace, model, server, words):
    workspace.configure(target(model, server))
    workspace.suite([case("a")])

    with pytest.raises(ConfigError, match=words):
        workspace.load()


def test_without_the_sdk_the_config_names_the_install_command(workspace, model, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    workspace.configure(target(model, by_hand()))
    workspace.suite([case("a")])

    with pytest.raises(ConfigError, match=re.escape("pip install 'evald[mcp]'")):
        workspace.load()


@pytest.fixture(params=["/mcp", "/sse"])
def sdk_url(request):
    """A server of the SDK's own, which wants the token `shop-token`."""
    from mcp.server.mcpserver import MCPServer
    from starlette.responses import PlainTextResponse

    shop = MCPServer("shop", log_level="CRITICAL")

    @shop.tool()
    def double(n: int) -> int:
        return 2 * n

    app = shop.streamable_http_app() if request.param == "/mcp" else shop.sse_app()

    async def guarded(scope, receive, send):
        is_allowed = scope["type"] != "http" or (b"authorization", b"Bearer shop-token") in scope["headers"]
        await (app if is_allowed else PlainTextResponse("who are you?", 401))(scope, receive, send)

    server = uvicorn.Server(uvicorn.Config(guarded, log_config=None, timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}{request.param}"
        server.should_exit = True
        thread.join()


def test_a_server_at_a_url_gets_the_headers_and_its_refusal_is_shown(model, sdk_url):
    server = {"url": sdk_url, "headers": {"Authorization": "Bearer shop-token"}}

    transcript = ask(target(model, server), 'double {"n": "x"}', 'double {"n": 4}')

    assert (calls_of(transcript), transcript.output) == (["double:error", "double:ok"], "8")
    with pytest.raises(Unavailable, match="gave no tools: HTTP 401: who are you"):
        ask(target(model, {"url": sdk_url}), "double")


def json_server(on_call):
    """A script for Streamable HTTP, whose one tool `t` gets this reply."""

    def script(request):
        message = request.json
        if message["method"] == "tools/call":
            return on_call(message["id"])
        about = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "s", "version": "1"}}
        result = (
            about
            if message["method"] == "initialize"
            else {"tools": [{"name": "t", "inputSchema": {"type": "object"}}]}
        )
        return {"jsonrpc": "2.0", "id": message["id"], "result": result} if "id" in message else Reply(status=202)

    return script


@pytest.mark.parametrize(
    ("reply", "is_transient", "words"),
    [
        (Reply(b"busy", 503), True, "HTTP 503: busy"),
        (Reply(b"expired", 401), False, "HTTP 401: expired"),
        (Reply(b'{"json', headers={"Content-Length": 99}), True, "connection failed"),
        (Reply(b": ping\n\n", headers={"Content-Type": "text/event-stream"}), True, "ended without a response"),
        (Reply(b"<html>"), False, "doesn't follow MCP"),
        (Reply(gzip.compress(b" " * (2**25 + 1), 1), headers={"Content-Encoding": "gzip"}), False, "larger than"),
    ],
    ids=["busy", "refused", "cut", "no result", "no JSON", "too large"],
)
def test_a_fault_of_http_in_a_call_is_not_the_tools_own_error(model, new_server, reply, is_transient, words):
    server = new_server(json_server(lambda _: reply))

    with pytest.raises(NoVerdict, match=f"the tool t of the MCP server .* failed: .*{words}") as raised:
        ask(target(model, {"url": server.url}), "t")

    assert (isinstance(raised.value, Transient), len(model.requests)) == (is_transient, 1)


def test_a_call_that_hangs_at_a_url_times_out(workspace, model, new_server):
    server = new_server()
    server.script = json_server(server.hang)
    workspace.configure(target(model, {"url": server.url}))
    workspace.suite([case("t", timeout_seconds=0.5)])

    assert "timed out after 0.5 s" in workspace.run().only["reason"]


def test_a_url_that_is_down_is_worth_a_retry_and_its_path_is_not_shown(model):
    with pytest.raises(Transient, match="gave no tools: connection failed") as raised:
        ask(target(model, {"url": f"http://127.0.0.1:{free_port()}/private/mcp"}), "t")

    assert "private" not in str(raised.value)


def test_the_example_in_the_docs_runs(workspace, model, new_server, monkeypatch):
    page = (ROOT / "docs" / "models.md").read_text()
    (example,) = re.findall(r"```yaml\n(with_mcp:.*?)```", page, re.DOTALL)
    remote = new_server(json_server(lambda number: {"jsonrpc": "2.0", "id": number, "result": {"content": []}}))
    keys = yaml.safe_load(example.replace("https://search.example.com", remote.url))["with_mcp"]
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    monkeypatch.setenv("SEARCH_TOKEN", "search-token")
    workspace.write("config/shop_server.py", BY_HAND.read_text())
    workspace.configure(keys | {"url": model.url})
    workspace.suite([case("a", input=["count", "web_t"], expected_tool_calls=["count", "web_t"])])

    assert workspace.run().only["status"] == "pass"
    assert remote.requests[0].headers["authorization"] == "Bearer search-token"
