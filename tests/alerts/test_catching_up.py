"""Every open incident reaches every channel that should have it, once."""

import asyncio
from datetime import timedelta

import pytest

from evald.alerts.catching_up import offer_due
from evald.clock import utc_now
from evald.store.retention import prune
from tests.alerts.watched import names
from tests.support.servers import Reply, in_turn

HOUR = timedelta(hours=1)


def hook(name, server, **keys):
    return {"name": name, "type": "webhook", "url": server.url, **keys}


def told(server):
    return [(event["type"], names(event["data"])) for event in server.events()]


def test_a_new_channel_gets_what_is_open_and_wanted_once_and_then_the_recovery(watched_on_both, new_server):
    watched = watched_on_both
    added, elsewhere, good_news = new_server(), new_server(), new_server()
    watched.suite("a", name="other")
    watched.night()
    watched.model = "m2"
    for a, b in ("FF", "FP", "EE"):
        watched.behave(a=a, b=b)
        watched.night()
    watched.deliver()
    watched.configure(
        hook("ops", watched.receiver),
        hook("added", added),
        hook("elsewhere", elsewhere, suites=["other"]),
        hook("good news", good_news, events=["cases.recovered"]),
    )

    watched.tend()
    watched.tend()

    assert told(added) == [("cases.failed", ["a"]), ("run.errored", ["a", "b"])]
    assert (elsewhere.requests, good_news.requests, len(watched.receiver.requests)) == ([], [], 3)
    first, late = watched.receiver.events()[0]["data"], added.events()[0]["data"]
    assert late == first | {"cases": first["cases"][:1], "still_open": 1}

    watched.behave(a="P", b="P")
    watched.night()
    watched.tend()
    assert told(added)[2:] == [("run.recovered", []), ("cases.recovered", ["a"])]


@pytest.mark.parametrize("was_pending", [True, False], ids=["pending", "sent"])
def test_a_renamed_channel_has_each_alert_once_under_its_first_id(watched_on_both, was_pending):
    watched = watched_on_both
    watched.behave(a="F")
    watched.night()
    if not was_pending:
        watched.deliver()

    watched.configure(hook("renamed", watched.receiver))
    watched.tend()

    (delivery,) = watched.deliveries()
    assert [request.headers["webhook-id"] for request in watched.receiver.requests] == [delivery.id]
    assert delivery.state == "sent"


@pytest.mark.parametrize("name", ["ops", "renamed"])
@pytest.mark.parametrize("status", [200, 410, 503])
def test_a_channel_that_is_pointed_at_another_receiver_tells_it_once(watched, new_server, name, status):
    watched.receiver.script, other = Reply(status=status), new_server()
    watched.behave(a="F")
    watched.night()
    watched.deliver()
    watched.change_deliveries(next_attempt_at=utc_now())

    watched.configure(hook(name, other))
    watched.tend()
    watched.tend()

    assert told(other) == [("cases.failed", ["a"])]


def test_two_channels_with_one_receiver_are_two_and_removing_one_repeats_nothing(watched):
    watched.behave(a="F")
    watched.night()
    watched.configure(hook("ops", watched.receiver), hook("second", watched.receiver))
    watched.tend()
    assert len(watched.receiver.requests) == 2

    watched.behave(a="P")
    watched.night()
    watched.configure(hook("ops", watched.receiver))
    watched.tend()
    assert watched.receiver.event_types()[2:] == ["cases.recovered"]


def test_a_pager_that_refuses_until_its_key_is_fixed_gets_the_page_and_later_its_resolution(watched_on_both, pager):
    watched = watched_on_both

    async def through_edits(notifier):
        async def settle(**keys):
            watched.configure(pager.channel(**keys))
            await notifier.adopt(watched.workspace.load())
            await notifier.remind()
            await notifier.send_all_due("pager")
            return len(pager.server.requests), len(pager.open)

        assert [await settle(routing_key="mistyped") for _ in range(2)] == [(1, 0), (1, 0)]
        assert [await settle() for _ in range(2)] == [(2, 1), (2, 1)]
        watched.behave(a="P")
        await asyncio.to_thread(watched.night)
        assert await settle(routing_key="mistyped") == (3, 1)
        assert await settle() == (4, 0)

    watched.configure(pager.channel(routing_key="mistyped"))
    watched.behave(a="F")
    watched.night()
    watched.with_notifier(through_edits)


def test_the_next_run_with_notify_offers_a_refused_alert_again(watched):
    watched.receiver.script = in_turn(Reply(status=400), b"")
    watched.behave(a="F")
    watched.night()
    watched.deliver()

    watched.workspace.evald("run", "--confirm", "--notify")

    assert [(each.type, each.state) for each in watched.deliveries()] == [
        ("cases.failed", "given_up"),
        ("cases.failed", "sent"),
    ]


@pytest.mark.parametrize(
    ("refusals", "hours_ago", "started_hours_ago", "ran_hours_ago", "due"),
    [(1, 2, 9, 3, False), (1, 2, 1, 3, True), (5, 2, 9, 1, True), (6, 2, 9, 1, False), (6, 24, 99, 30, True)],
    ids=["nothing new", "restart", "another run", "refuses every time", "a day"],
)
def test_when_a_refused_alert_is_offered_again(refusals, hours_ago, started_hours_ago, ran_hours_ago, due):
    now = utc_now()
    times = {"started_at": now - started_hours_ago * HOUR, "last_run_at": now - ran_hours_ago * HOUR}

    assert offer_due([now - hours_ago * HOUR] * refusals, **times, now=now) is due


def test_retention_makes_no_channel_forget_an_open_incident(watched_on_both):
    watched = watched_on_both
    for a, b in ("FP", "FF", "FF"):
        watched.behave(a=a, b=b)
        watched.night()
    watched.deliver()

    with watched.workspace.database() as database:
        asyncio.run(prune(database, before=utc_now()))
    watched.tend()

    assert told(watched.receiver) == [("cases.failed", ["a"]), ("cases.failed", ["b"])]
