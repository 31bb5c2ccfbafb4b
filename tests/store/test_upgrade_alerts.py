"""The released evald opens a page and stores a key. The current one carries on from there."""

import json

from tests.alerts.watched import Watched
from tests.support.pagerduty import Pager
from tests.support.released import using_release
from tests.support.servers import Reply
from tests.support.workspace import case


def test_open_incidents_keep_their_channels_and_pages_and_old_keys_stay_hidden(
    on_both, new_server, release, monkeypatch
):
    watched, pager = Watched(on_both, new_server), Pager(new_server())
    slow, refusing, added = new_server(Reply(status=503)), new_server(Reply(status=400)), new_server()
    servers = {"ops": watched.receiver, "slow": slow, "refusing": refusing, "added": added}
    hooks = [{"name": name, "type": "webhook", "url": server.url} for name, server in servers.items()]
    target = {"url": watched.agent.url + "/?code=${FUNCTION_CODE}"}
    watched.configure(pager.channel(), *hooks[:3], target=target)
    watched.suite(case("a", forbidden_tool_calls=["x"]), "b")
    with using_release(on_both, release):
        for key, turn in (("first-hush", "P"), ("second-hush", "X")):
            watched.behave(a=turn)
            on_both.evald("run", "--confirm", "--notify", env={"FUNCTION_CODE": key})
    assert b"first-hush" in slow.requests.pop().body
    (old_page,) = pager.open

    monkeypatch.setenv("FUNCTION_CODE", "second-hush")
    slow.script = refusing.script = b""
    watched.configure(pager.channel(), *hooks, target=target)
    watched.change_deliveries(next_attempt_at=watched.deliveries()[0].created_at)
    watched.tend()
    assert watched.night().events == []
    assert [len(server.requests) for server in (*servers.values(), pager.server)] == [1, 1, 2, 1, 1]
    assert not any(b"hush" in server.requests[-1].body for server in (slow, refusing, added))

    watched.behave(b="F")
    watched.night()
    watched.behave(a="P")
    watched.night()
    watched.tend()
    assert (len(pager.paged), len(pager.open), old_page in pager.open) == (2, 1, False)


def test_a_row_of_the_release_does_not_read_as_changed(workspace, new_server, release, monkeypatch):
    watched = Watched(workspace, new_server)
    watched.configure(target={"body": {"case": "{{case}}", "input": "{{input}}", "key": "${KEY_PROD}"}})
    with using_release(workspace, release):
        workspace.evald("run", "--confirm", "--notify", env={"KEY_PROD": "first-hush"})

    monkeypatch.setenv("KEY_PROD", "first-hush")
    watched.behave(a="F")
    ((_, data),) = watched.night().events

    assert data["last_good_run"]
    assert (data["changes"], "hush" in json.dumps(data)) == ([], False)
