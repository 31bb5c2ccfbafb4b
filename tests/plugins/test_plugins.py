"""Checks, targets, formats and channels from packages that are installed beside evald."""

import json
import threading

import pytest

from tests.support.servers import Reply, answer, in_turn
from tests.support.workspace import case


def by_name(report):
    return {each["name"]: each for each in report["cases"]}


def test_a_run_that_notifies_uses_an_installed_check_target_and_channel(extended):
    done = extended.evald("run", "--notify", "--json-output", "report.json")

    cases = by_name(json.loads((extended.folder / "report.json").read_text()))
    assert done.returncode == 1
    assert (cases["brief"]["status"], cases["brief"]["output"]) == ("pass", "Two words")
    assert (cases["wordy"]["status"], cases["wordy"]["reason"]) == ("fail", "the answer has 5 words")
    assert "Length" in done.stdout
    assert (extended.folder / "alerts.log").read_text() == "cases.failed suite on local: 1 case started to fail\n"


def test_the_daemon_runs_shows_and_triages_a_plugins_check(extended):
    daemon = extended.serve()

    run = daemon.run()

    assert by_name(run)["wordy"]["verdicts"][0]["check"] == "length"
    assert "the answer has 5 words" in daemon.get(f"/ui/runs/{run['id']}")
    rows = daemon.get("/eval-runs")["data"]
    assert {row["name"]: row["eval_data"]["eval_status"] for row in rows} == {"brief": "PASSED", "wordy": "FAILED"}
    assert [each["name"] for each in json.loads(extended.evald("triage", run["id"], "--json").stdout)] == ["wordy"]
    daemon.wait_for((extended.folder / "alerts.log").exists)


def test_stored_results_open_once_the_plugin_is_gone(extended, workspace, documented_package):
    run_id = extended.report()[1]["runs"][0]["id"]
    extended.env["PYTHONPATH"] = extended.env["PYTHONPATH"].replace(str(documented_package), "")
    assert "unknown key `max_words`" in extended.evald("validate").stderr
    workspace.configure("http://127.0.0.1:9")
    workspace.suite([case("other")])

    daemon = workspace.serve()

    assert by_name(daemon.get(f"/runs/{run_id}"))["wordy"]["reason"] == "the answer has 5 words"
    assert daemon.get("/eval-runs")["meta"]["total_count"] == 2
    assert "the answer has 5 words" in daemon.get("/ui/case?suite=suite&name=wordy")


def test_a_plugins_keys_are_validated_read_from_csv_and_described(extended):
    extended.write("config/suites/suite.yaml", "cases:\n- {name: a, input: a, max_word: 3}\n- more.csv")
    extended.write("config/suites/more.csv", "Name;Input;Max Words\nb;b;many\nc;c;1 000")

    faults = extended.evald("validate").stderr.splitlines()
    definitions = json.loads(extended.evald("schema").stdout)["$defs"]

    assert len(faults) == 2
    assert "more.csv:2: `max_words` should be a whole number" in faults[0]
    assert "suite.yaml:2: unknown key `max_word`. Did you mean `max_words`?" in faults[1]
    assert definitions["Case"]["properties"]["max_words"]["description"] == "The most words that the answer may have."
    assert "command" in definitions["Program"]["properties"] and "path" in definitions["LogFile"]["properties"]


def test_an_installed_format_reads_replies_and_passes_none_that_it_cannot(extended, new_server):
    step = {"tool": "t", "args": {}, "ok": True}
    replies = {
        "right": {"done": True, "answer": "ok", "steps": [step]},
        "failed": {"done": True, "answer": "ok", "steps": [step | {"ok": False}]},
        "unfinished": {"done": False},
        "other": answer("ok", "t"),
        "mistyped": {"done": True, "answer": 4, "steps": [step]},
    }
    server = new_server(lambda request: replies[request.json["case"]])
    extended.configure({"type": "http", "url": server.url, "format": "steps"})
    extended.suite([case(name) for name in replies])

    cases = by_name(extended.report()[1])

    assert [cases[name]["status"] for name in replies] == ["pass", "fail", "error", "error", "error"]
    assert cases["other"]["reason"] == "the reply isn't in the steps format: KeyError: 'done'"
    assert "`output` is 4" in cases["mistyped"]["reason"]


def test_a_check_that_breaks_is_an_error_of_its_case_alone(workspace, install, new_server):
    code = """
        import datetime, os, sys

        class Odd(Check):
            name = "odd"
            does: str
            since: datetime.date | None = None

            async def evaluate(self, transcript, context):
                return eval(self.does)
    """
    install(code, checks="odd = mine:Odd")
    reasons = {
        "self.verdict(True, 'fine')": None,
        "1 / 0": "the check `odd` failed: ZeroDivisionError",
        "sys.exit(0)": "the check `odd` failed: SystemExit",
        "True": "the check `odd` returned true, not a verdict",
        "self.verdict('no', 'a text is truthy')": 'the check `odd` gave "no", not True, False or None',
        "self.verdict(True, 'fine', score=float('nan'))": "isn't a number",
        "self.verdict(None, os.environ['CRM_TOKEN'] + chr(0))": "[redacted]\\u0000",
    }
    workspace.configure(new_server(answer()).url)
    workspace.suite(
        [{"name": f"c{n}", "input": "x", "does": does, "since": "2027-01-05"} for n, does in enumerate(reasons)]
    )

    first, *others = workspace.report(env={"CRM_TOKEN": "token-of-the-crm"})[1]["cases"]

    assert first["status"] == "pass"
    for result, reason in zip(others, list(reasons.values())[1:], strict=True):
        assert result["status"] == "error" and reason in result["reason"]


def test_a_targets_transport_faults_are_retried_and_its_secret_is_stored_nowhere(workspace, install, new_server):
    code = """
        import asyncio, json, urllib.request

        class Plain(Target):
            url: str
            password: Secret

            async def ask(self, request):
                reply = await asyncio.to_thread(urllib.request.urlopen, self.url, b"{}")
                return Transcript(f"{request.input} {self.password}", [ToolCall("t", {}, result=object())])
    """
    install(code, targets="plain = mine:Plain")
    server = new_server(in_turn(Reply(b"busy", 503), answer()))
    workspace.configure({"type": "plain", "url": server.url, "password": "open-sesame"})
    workspace.suite([case("talk", input=["one", "two"])])

    status, report = workspace.report()

    assert (status, report["cases"][0]["attempts"], report["cases"][0]["output"]) == (0, 2, "two [redacted]")
    assert not any(b"open-sesame" in file.read_bytes() for file in (workspace.folder / ".evald").iterdir())


def test_a_channels_url_may_have_its_own_scheme_and_is_kept_secret(workspace, install, new_server):
    code = """
        class Broker(Channel):
            url: str

            async def send(self, notification):
                raise DeliveryError(f"{self.url} refused it")
    """
    install(code, channels="broker = mine:Broker")
    channel = {"name": "queue", "type": "broker", "url": "amqp://guest:open-sesame@127.0.0.1/alerts"}
    workspace.configure(new_server(answer()).url, notify=[channel])
    workspace.suite([case("a")])

    done = workspace.evald("notify-test")

    assert workspace.evald("validate").returncode == 0
    assert "[redacted] refused it" in done.stdout + done.stderr
    assert "open-sesame" not in done.stdout + done.stderr


def test_a_queued_case_keeps_a_check_whose_key_has_its_default_value(workspace, install, new_server):
    code = """
        class NoPii(Check):
            name = "no_pii"
            no_pii: bool = True

            async def evaluate(self, transcript, context):
                return self.verdict(False, "it holds an address")
    """
    install(code, checks="no_pii = mine:NoPii")
    gate = threading.Event()
    server = new_server(lambda request: gate.wait(60) and answer("ok", "t"))
    workspace.configure(server.url)
    workspace.suite([case("a", no_pii=True)])
    daemon = workspace.serve()
    daemon.start_run()
    daemon.wait_for(lambda: server.requests)
    queued = daemon.start_run()
    workspace.suite([case("a", input="edited")])
    daemon.wait_for(lambda: daemon.logged("config.reloaded"))

    gate.set()
    daemon.wait_for(lambda: daemon.get(f"/runs/{queued}")["state"] == "finished")

    (result,) = daemon.get(f"/runs/{queued}")["cases"]
    assert result["status"] == "fail" and "it holds an address" in result["reason"]


def test_a_target_whose_ask_is_not_async_is_refused(workspace, install):
    install("class Mine(Target):\n    def ask(self, request): ...", targets="mine = mine:Mine")
    workspace.configure({"type": "mine"})
    workspace.suite([case("a")])

    done = workspace.evald("validate")

    assert done.returncode == 2
    assert "Mine.ask should be defined with `async def`" in done.stderr


CHECK = """
    class Mine(Check):
        name = "{name}"
        {key}: int
        async def evaluate(self, transcript, context): ...
"""


@pytest.mark.parametrize(
    ("code", "entry", "problem"),
    [
        ("import absent", "mine", "can't be imported: ModuleNotFoundError"),
        ("class Mine: ...", "mine", "isn't a subclass of evald.Check"),
        ("class Mine(Check): name = 'mine'", "mine", "has no `evaluate` method"),
        (CHECK.format(name="tools", key="size"), "tools", "has a name that is already taken"),
        (CHECK.format(name="other", key="size"), "mine", "needs a class whose `name` is that of its entry point"),
        (CHECK.format(name="mine", key="tags"), "mine", "has the key `tags`, which is one of a case's own"),
        (CHECK.format(name="mine", key="max_tokens"), "mine", "has the key `max_tokens`, which is also a key of the"),
        (CHECK.format(name="mine", key="size").replace("async ", ""), "mine", "should define `evaluate` with `async"),
        (CHECK.format(name="mine", key="key").replace("int", "Secret"), "mine", "has a Secret in `key`"),
        (CHECK.format(name="mine", key="key").replace("int", "list[Secret] | None"), "mine", "has a Secret in `key`"),
    ],
)
def test_a_plugin_that_cannot_be_used_is_named_with_its_package(workspace, install, code, entry, problem):
    install(code, checks=f"{entry} = mine:Mine")
    workspace.configure("http://127.0.0.1:9")
    workspace.suite([case("a")])

    done = workspace.evald("validate")

    assert done.returncode == 2
    assert f"The evald.checks plugin `{entry}` from mine {problem}" in done.stderr
