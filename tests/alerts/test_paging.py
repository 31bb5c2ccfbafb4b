"""What opens a page of its own, what shares one, and what resolves them."""

from evald.store import incidents
from tests.alerts.test_incidents import DAY, mute, remind
from tests.alerts.watched import names
from tests.support.servers import Reply, answer
from tests.support.workspace import case


def night(watched, suite="suite", **scripts):
    watched.behave(**scripts)
    ran = watched.night(suite)
    watched.deliver()
    return ran


def test_cases_that_break_together_share_a_page_until_the_last_has_recovered(watched, pager):
    watched.configure(pager.channel())
    night(watched, a="F", b="F")

    first = night(watched, a="P").run
    assert len(pager.open) == 1
    second = night(watched, b="P").run

    assert (len(pager.paged), pager.open) == (1, {})
    assert watched.closed_incidents() == [("a", "recovered", first.id), ("b", "recovered", second.id)]


def test_a_failing_case_that_begins_to_call_a_forbidden_tool_alerts_again_once_for_each_tool(watched_on_both, pager):
    watched = watched_on_both
    watched.configure({"type": "webhook", "url": watched.receiver.url}, pager.channel())
    watched.suite(case("a", forbidden_tool_calls=["x", "y"]), "b")
    alerts = [len(night(watched, a=turn).events) for turn in "FXXFX"]
    watched.agent.script = answer("ok", "t", "y")
    night(watched)
    watched.tend()

    assert alerts == [2, 2, 0, 0, 0]
    reasons = [event["data"]["cases"][0]["reason"] for event in watched.receiver.events("cases.failed")]
    assert reasons == ["t was never executed", *(f"{tool} is forbidden, and was requested" for tool in "xy")]
    assert (len(pager.paged), list(pager.open.values())) == (3, pager.paged[2:])
    assert (watched.open_incidents(), watched.closed_incidents()) == ([("a", "fail")], [])

    watched.agent.script = answer("ok", "t")
    night(watched)
    assert pager.open == {}


def test_the_incident_and_its_reminders_give_the_latest_reason(watched_on_both):
    watched = watched_on_both
    watched.suite(case("a", output={"equals": "ok"}))
    night(watched, a="F")
    watched.agent.script = answer("no", "t")

    latest = night(watched)

    (reminder,) = remind(watched, 2 * DAY)
    (incident,) = watched.write(incidents.open_incidents)
    assert latest.events == []
    assert reminder.data["cases"][0]["reason"] == incident.reason == latest.only["reason"] != "t was never executed"


def test_a_case_without_a_verdict_that_turns_out_to_fail_leaves_one_page_open(watched, pager):
    watched.configure(pager.channel())
    *_, last = (night(watched, a=turn).run for turn in "EEF")

    assert (len(pager.paged), list(pager.open.values())) == (2, pager.paged[1:])
    assert watched.closed_incidents() == [("a", "superseded", last.id)]


def test_a_mute_resolves_the_page_at_the_reload_or_the_next_run_and_its_end_pages_again(watched_on_both, pager):
    watched = watched_on_both
    watched.configure({"type": "webhook", "url": watched.receiver.url}, pager.channel())
    night(watched, a="F")
    night(watched, b="F")

    watched.suite(case("a", mute=mute(2)), "b")
    watched.tend()
    assert list(pager.open.values()) == pager.paged[1:]
    watched.suite(case("a", mute=mute(2)), case("b", mute=mute(2)))
    run = night(watched).run
    assert pager.open == {}
    assert watched.closed_incidents() == [("a", "muted", None), ("b", "muted", run.id)]

    watched.suite(case("a", mute=mute(-2)), case("b", mute=mute(2)))
    night(watched)
    assert len(pager.open) == 1
    assert [(event["type"], names(event["data"])) for event in watched.receiver.events()] == [
        ("cases.failed", [name]) for name in "aba"
    ]


def behind_a_dead_url(watched, health, suites, *channels):
    for suite in suites:
        watched.suite("a", name=suite)
    watched.configure(*channels, environment={"ready_url": health.url})
    for suite in suites:
        watched.night(suite)
    watched.tend()


def test_suites_behind_one_dead_ready_url_share_a_page_and_keep_their_own_events(watched_on_both, new_server, pager):
    watched, health = watched_on_both, new_server(Reply(status=503))
    suites = [f"s{number}" for number in range(4)]
    behind_a_dead_url(watched, health, suites, {"type": "webhook", "url": watched.receiver.url}, pager.channel())

    assert len(pager.server.requests) == len(pager.open) == 1
    assert [event["data"]["suite"] for event in watched.receiver.events("run.errored")] == suites

    health.script = b""
    still_open = [night(watched, suite) and len(pager.open) for suite in suites]
    assert (still_open, len(watched.receiver.events("run.recovered"))) == ([1, 1, 1, 0], 4)


def test_a_second_outage_of_a_ready_url_pages_though_a_suite_has_not_run_since_the_first(watched, new_server, pager):
    health = new_server(Reply(status=503))
    behind_a_dead_url(watched, health, ["hourly", "weekly"], pager.channel())

    for health.script in (b"", Reply(status=503)):
        night(watched, "hourly")

    assert len(pager.paged) == 2


def test_a_pager_of_one_suite_shares_the_page_only_for_that_suite(watched, new_server, pager):
    health = new_server(Reply(status=503))
    behind_a_dead_url(watched, health, ["first", "second"], pager.channel(suites=["second"]))
    assert len(pager.open) == 1

    health.script = b""
    night(watched, "second")
    assert pager.open == {}


def test_a_suite_that_is_taken_off_a_pager_still_resolves_its_page_there(watched, pager):
    watched.suite("b", name="other")
    watched.configure(pager.channel())
    night(watched, a="F")

    watched.configure(pager.channel(suites=["other"]))
    night(watched, a="P", b="F")

    assert (len(pager.paged), pager.open) == (1, {})
