"""Runs of a service with `traces`."""

import socket
import threading

import pytest

from evald.config.faults import ConfigError
from tests.support.servers import Reply
from tests.support.spans import CALLER, calling, chat, post, root, span, tool
from tests.support.waiting import free_port, is_listening
from tests.support.workspace import case

NO_DELETING = {"input": "go", "forbidden_tool_calls": ["delete"]}
SAYS_DONE = {"input": "go", "output": {"contains": "done"}}
BRIEF = 0.7


def run(workspace, target, cases, **keys):
    workspace.configure(target)
    workspace.suite(cases, **keys)
    return workspace.run()


def names(turn):
    return [call["name"] for call in turn["tool_calls"]]


def test_trials_side_by_side_and_their_turns_each_get_their_own_calls(workspace, service):
    def script(text, export):
        export(*calling(text), after=0.05)
        return {"output": "done"}

    service.script = script
    cases = [{"name": f"c{n}", "input": [f"a{n}", f"b{n}"], "expected_tool_calls": [f"b{n}"]} for n in range(8)]

    ran = run(workspace, service.target(), cases)

    for n in range(8):
        result = ran.cases[f"c{n}"]
        assert [names(turn) for turn in result["turns"]] == [[f"a{n}"], [f"b{n}"]]
        assert (result["status"], result["input_tokens"], result["output_tokens"]) == ("pass", 400, 40)
    assert not is_listening(int(service.address.split(":")[1]))


def test_the_wait_is_not_the_agents_time(workspace, service):
    def script(text, export):
        export(*calling("t"), after=2)
        return {"output": "done"}

    service.script = script

    assert run(workspace, service.target(), [case("a", timeout_seconds=1.5, max_seconds=1.5)]).statuses == {"a": "pass"}


def test_a_trial_that_waits_leaves_its_place_to_the_next(workspace, service):
    held = []

    def script(text, export):
        held.append(export)
        if len(held) == 5:
            for each in held:
                each(*calling("t"), after=0)
        return {"output": "done"}

    service.script = script

    ran = run(workspace, service.target(keys={"concurrency": 1}), [case(f"c{n}") for n in range(5)])

    assert set(ran.statuses.values()) == {"pass"}


def test_trials_that_wait_dont_overrun_a_budget_of_tokens(workspace, service):
    service.exports(*calling("t"))

    ran = run(workspace, service.target(keys={"concurrency": 1}), [case(n) for n in "abc"], budget={"max_tokens": 200})

    assert ran.statuses == {"a": "pass", "b": "skipped", "c": "skipped"}


OUT_OF_ORDER = {
    "the outermost span first": ([root()], calling("delete")[1:], {}),
    "the tool's span last": ([root(), chat(2, "tool_calls"), chat(4)], [tool(3, "delete")], {}),
    "a parent last": ([root(), chat(4, parent=2)], [span(2), tool(3, "delete", parent=2)], {}),
    "another service's spans": (
        [root(), span(2, {"http.request.method": "POST"}, kind=3), chat(4)],
        [tool(3, "delete", parent=2)],
        {"settle_seconds": None},
    ),
    "with no sign of more": ([root(), chat(4)], [tool(3, "delete")], {"settle_seconds": 1.5}),
}


@pytest.mark.parametrize(("first", "second", "keys"), OUT_OF_ORDER.values(), ids=OUT_OF_ORDER)
def test_a_batch_that_was_overtaken_is_waited_for(workspace, service, first, second, keys):
    def script(text, export):
        export(*first, after=0.01)
        export(*second, after=1.3 if keys == {"settle_seconds": None} else 0.3)
        return {"output": "done"}

    service.script = script

    assert run(workspace, service.target(**keys), [NO_DELETING]).only["status"] == "fail"


def test_the_first_steps_of_a_turn_are_not_taken_for_its_whole_trace(workspace, service):
    def script(text, export):
        export(chat(2, parent=CALLER))
        export(tool(3, "delete", parent=CALLER), after=0.6)
        service.server.closing.wait(0.3)  # The agent's further work.
        return {"output": "done"}

    service.script = script

    assert run(workspace, service.target(), [NO_DELETING]).only["status"] == "fail"


def test_with_half_a_trace_only_a_forbidden_call_decides(workspace, service):
    service.exports(*calling("delete")[1:])
    cases = [
        {"name": "forbidden", **NO_DELETING},
        {"name": "in a turn", "turns": [NO_DELETING]},
        {"name": "another forbidden", "input": "go", "forbidden_tool_calls": ["refund"]},
        {"name": "expected", "input": "go", "expected_tool_calls": ["delete"]},
        {"name": "text", **SAYS_DONE},
    ]

    ran = run(workspace, service.target(wait_seconds=BRIEF), cases)

    assert list(ran.statuses.values()) == ["fail", "fail", "error", "error", "pass"]
    assert "wasn't whole after 0.7 s: its outermost span is missing" in ran.cases["expected"]["reason"]


@pytest.mark.parametrize(
    ("exports", "keys", "advice"),
    [
        (False, {}, "Check that the agent exports OTLP over HTTP"),
        (True, {"token": "the-token"}, "An export was rejected: HTTP 401, send `traces.token` or EVALD_API_TOKEN"),
    ],
)
def test_a_trace_that_never_comes_says_what_to_check(workspace, service, exports, keys, advice):
    service.exports(*calling("t"))
    if not exports:
        service.script = lambda text, export: {"output": "done"}

    result = run(workspace, service.target(wait_seconds=BRIEF, **keys), [NO_DELETING]).only

    assert result["status"] == "error"
    assert f"no span of the trace came to {service.address} within 0.7 s. {advice}" in result["reason"]


def test_content_that_isnt_recorded_leaves_only_the_checks_of_it_undecided(workspace, service):
    service.exports(root(), tool(2, "t"), chat(3))
    cases = [
        case("name"),
        case("arguments", expected_tool_calls=[{"name": "t", "arguments": {"id": 7}}]),
        case("result", expected_tool_calls=[{"name": "t", "result": "shipped"}]),
        {"name": "forbidden", "input": "go", "forbidden_tool_calls": [{"name": "t", "arguments": {"id": 7}}]},
    ]

    ran = run(workspace, service.target(), cases)

    assert list(ran.statuses.values()) == ["pass", "error", "error", "error"]
    assert "the span of t doesn't record its arguments" in ran.cases["arguments"]["reason"]


@pytest.mark.parametrize("hangs", [False, True], ids=["503", "timeout"])
def test_a_forbidden_call_before_a_fault_fails_and_is_not_retried(workspace, service, hangs):
    def script(text, export):
        export(*calling("delete"), after=BRIEF + 0.2 if hangs else 0.05)
        return service.server.hang() if hangs else Reply(status=503)

    service.script = script

    result = run(workspace, service.target(), [{**NO_DELETING, "timeout_seconds": BRIEF if hangs else 30}]).only

    assert result["status"] == "fail" and "delete is forbidden" in result["reason"]
    assert len(service.server.requests) == 1


def test_no_trace_is_waited_for_if_the_service_was_not_reached(workspace, service):
    target = service.target(wait_seconds=10_000, keys={"url": f"http://127.0.0.1:{free_port()}"})

    assert run(workspace, target, [NO_DELETING]).only["status"] == "error"


def test_a_port_that_another_process_has_is_an_error_and_nothing_is_asked(workspace, service):
    with socket.create_server(("127.0.0.1", int(service.address.split(":")[1]))):
        result = run(workspace, service.target(), [SAYS_DONE]).only

    assert result["status"] == "error" and not service.server.requests
    assert f"can't receive traces on {service.address}: the port is in use by another process" in result["reason"]


@pytest.mark.parametrize("listen", ["http://127.0.0.1:4318/v1/traces", "localhost", "a b:1", 70000])
def test_a_bad_address_is_a_fault_of_the_config(workspace, service, listen):
    with pytest.raises(ConfigError, match=r"`traces\.listen` should be host:port"):
        run(workspace, service.target(listen=listen), [SAYS_DONE])


def test_the_daemons_runs_and_its_triage_share_the_port_and_the_apis_token(workspace, service):
    is_held = threading.Event()
    may_answer = threading.Event()

    def script(text, export):
        if text == "hold":
            is_held.set()
            may_answer.wait(60)
        export(*calling("t"), after=0.01)
        return {"output": "done"}

    service.script = script
    service.headers = {"Authorization": "Bearer the-api-token"}
    environments = {name: {"targets": {"agent": service.target()}} for name in ("one", "two")}
    workspace.write("config/evald.yaml", {"environments": environments})
    workspace.suite([case("hold")], name="slow", environment="one")
    workspace.suite([case("wrong", expected_tool_calls=["u"])], name="quick", environment="two", confirm=False)
    daemon = workspace.serve(env={"EVALD_API_TOKEN": "the-api-token"})

    slow = daemon.start_run("slow")
    daemon.wait_for(is_held.is_set)
    quick = daemon.run("quick")
    daemon.request("POST", f"/ui/runs/{quick['id']}/triage")
    daemon.wait_for(lambda: len(service.server.requests) >= 4)
    unauthorized = post(service.address, b"{}")[0]
    _, beside = workspace.report("quick")
    may_answer.set()

    assert (quick["cases"][0]["status"], unauthorized) == ("fail", 401)
    assert "in use by another process" in beside["cases"][0]["reason"]
    assert daemon.ended(slow)["cases"][0]["status"] == "pass"
    assert "Traceback" not in daemon.log
