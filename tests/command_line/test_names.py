"""A short secret that is part of a name, such as the password `postgres`, leaves the name whole."""

import json
import re
from html import unescape

import pytest

from evald.clock import utc_now
from evald.store import outbox
from tests.support.servers import Reply, answer
from tests.support.workspace import case

CASE = "postgres-setup"
# With a plain suite name, only the case's own name can show that the word is no secret.
SUITES = pytest.mark.parametrize("suite", ["postgres-helper", "helper"])


def break_the_case(workspace, new_server, suite, channel_url):
    """The ids of a good run and of a bad one."""
    agent = new_server(answer("ok", "t"))
    workspace.env["POSTGRES_PASSWORD"] = "postgres"
    workspace.configure(agent.url, notify=[{"type": "slack", "url": channel_url}])
    workspace.suite([case(CASE, input="hello")], name=suite)
    _, good = workspace.report("--confirm", "--notify")
    agent.script = answer("ok")
    _, bad = workspace.report("--confirm", "--notify")
    return good["runs"][0]["id"], bad["runs"][0]["id"]


def remove_the_suite(workspace, suite):
    (workspace.folder / f"config/suites/{suite}.yaml").unlink()
    workspace.suite([case("other")], name="other")


@SUITES
def test_commands_and_chat_messages_find_and_show_the_names(workspace, new_server, suite):
    chat = new_server()
    good, bad = break_the_case(workspace, new_server, suite, chat.url)
    commands = [
        ["history", "--suite", suite, "--csv"],
        ["history", "--suite", suite, "--name", CASE, "--json"],
        ["compare", good, bad],
        ["status"],
        ["triage", bad],
    ]

    shown = [workspace.evald(*command).stdout for command in commands]
    remove_the_suite(workspace, suite)
    shown += [workspace.evald(*command).stdout for command in commands[-2:]]
    shown.append(chat.requests[0].body.decode())

    for text in shown:
        assert CASE in text
        assert "[redacted]" not in text
    assert suite in workspace.evald("history", "--suite", suite).stdout
    assert suite in chat.requests[0].json["text"]


@SUITES
@pytest.mark.parametrize("first", ["/ui/runs/{bad}", "/ui/suites/{suite}", "/ui/compare?a={good}&b={bad}"])
def test_pages_their_links_and_the_api_show_names_that_only_the_store_has(workspace, new_server, suite, first):
    chat = new_server()
    good, bad = break_the_case(workspace, new_server, suite, chat.url)
    # With no incident left to close, the daemon reads no name before the first request.
    workspace.configure(new_server(answer("ok", "t")).url)
    workspace.report("--notify")
    remove_the_suite(workspace, suite)
    daemon = workspace.serve()

    page = daemon.get(first.format(suite=suite, good=good, bad=bad))
    link = unescape(re.search(r'href="(/ui/case\?[^"]+)"', page)[1])
    paths = [f"/runs/{bad}", f"/history?suite={suite}&name={CASE}", "/incidents", "/eval-runs"]

    for text in (page, daemon.get(link), *(json.dumps(daemon.get(path)) for path in paths)):
        assert CASE in text
        assert "[redacted]" not in text


def test_a_pending_alert_names_a_case_that_has_left_the_config(workspace, new_server):
    chat = new_server()
    break_the_case(workspace, new_server, "helper", new_server(Reply(b"", 503)).url)
    remove_the_suite(workspace, "helper")
    workspace.configure(new_server(answer("ok", "t")).url, notify=[{"type": "slack", "url": chat.url}])
    with workspace.database() as database, database.writing() as connection:
        outbox.retry_all_now(connection, now=utc_now(), break_leases=False)

    workspace.evald("run", "--notify")

    assert CASE in chat.requests[0].body.decode()
