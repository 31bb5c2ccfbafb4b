import signal
from datetime import timedelta
from itertools import pairwise

from evald.clock import utc_now
from evald.store import schedules
from tests.support.daemons import EVERY_SECOND, Gate, own_port, stored_run, stored_runs
from tests.support.servers import answer
from tests.support.workspace import case


def assert_every_slot_is_accounted_for_once(runs):
    for earlier, later in pairwise(runs):
        assert later.scheduled_for - earlier.scheduled_for == timedelta(seconds=1 + later.missed_slots)


def test_slots_missed_while_down_become_one_late_run_and_a_disabled_schedule_never_fires(on_both, new_server):
    on_both.configure(new_server(answer("ok", "t")).url)
    on_both.suite([case("a")], schedules=[{"cron": "@yearly"}])
    on_both.suite([case("a")], name="off", schedules=[{**EVERY_SECOND, "enabled": False}])
    on_both.suite([case("a")], name="often", schedules=[EVERY_SECOND])
    now, suites = utc_now(), on_both.load().suites
    with on_both.database() as database, database.writing() as connection:
        schedules.register(connection, [suites["suite"], suites["off"]], now=now.replace(now.year - 3, 6, 1))

    daemon = on_both.serve()
    daemon.wait_for(lambda: len(daemon.finished_runs()) >= 3)
    assert daemon.stop() == 0

    (late,) = stored_runs(on_both, "suite")
    assert (late.scheduled_for.isoformat(), late.missed_slots) == (f"{now.year}-01-01T00:00:00+00:00", 2)
    assert stored_runs(on_both, "off") == []
    assert_every_slot_is_accounted_for_once(stored_runs(on_both, "often"))
    (finished,) = [line for line in daemon.logged("run.finished") if line["run_id"] == late.id]
    assert finished.items() >= {"level": "info", "suite": "suite", "status": "PASS"}.items()
    assert all(line.startswith("{") and '"timestamp"' in line for line in daemon.log.splitlines())


def test_slots_do_not_pile_up_and_runs_of_one_environment_take_turns(on_both, new_server):
    gate = Gate()
    targets = {"slow": new_server(gate).url, "quick": new_server(answer("ok", "t")).url}
    environments = {name: {"targets": {"agent": {"type": "http", "url": url}}} for name, url in targets.items()}
    on_both.write("config/evald.yaml", {"environments": environments})
    on_both.suite([case("a")], environment="slow", schedules=[EVERY_SECOND])
    on_both.suite([case("b")], name="neighbour", environment="slow")
    on_both.suite([case("c")], name="elsewhere", environment="quick")
    daemon = on_both.serve()
    daemon.wait_for(lambda: gate.held)
    waiting = daemon.start_run("neighbour")

    assert daemon.run("elsewhere")["summary"]["status"] == "PASS"
    daemon.wait_for(lambda: len(daemon.logged("schedule.slot_skipped")) >= 2)
    (first,) = stored_runs(on_both, "suite")
    assert (
        daemon.logged("schedule.slot_skipped")[-1]["reason"] == f"run {first.id} of the same schedule is still running"
    )
    assert stored_run(on_both, waiting).state == "queued"

    gate.open()
    daemon.ended(waiting)
    daemon.wait_for(lambda: len(stored_runs(on_both, "suite")) >= 2)
    runs = stored_runs(on_both, "suite")
    assert runs[1].missed_slots >= 2
    assert_every_slot_is_accounted_for_once(runs)
    assert stored_run(on_both, waiting).started_at >= runs[0].finished_at


def test_a_clock_that_is_behind_does_not_make_a_slot_due_again(workspace):
    workspace.configure("http://127.0.0.1:9")
    workspace.suite([case("a")], schedules=[{"name": "s", **EVERY_SECOND}])
    suite, now = workspace.load().suites["suite"], utc_now()
    due = [(suite, suite.settings.schedules[0])]
    with workspace.database() as database, database.writing() as connection:
        schedules.register(connection, [suite], now=now - timedelta(seconds=5))
        assert len(schedules.fire_all(connection, due, now=now)) == 1
        for enabled in (False, True):
            schedules.override(connection, "suite", "s", enabled, now=now - timedelta(seconds=3))

        assert schedules.fire_all(connection, due, now=now) == []


def test_an_address_that_others_can_reach_is_refused_without_a_token(workspace):
    workspace.configure("http://127.0.0.1:9")
    workspace.suite([case("a")])

    done = workspace.evald("serve", env={"EVALD_LISTEN": own_port()["EVALD_LISTEN"].replace("127.0.0.1", "0.0.0.0")})

    assert done.returncode == 2
    assert "EVALD_API_TOKEN" in done.stderr


def test_sqlite_refuses_a_second_daemon_and_a_worker_but_not_other_commands(workspace, new_server):
    workspace.configure(new_server(answer("ok", "t")).url)
    workspace.suite([case("a")])
    daemon = workspace.serve()

    second, worker = workspace.evald("serve", env=own_port()), workspace.evald("worker")

    assert (second.returncode, worker.returncode) == (2, 2)
    assert f"Another evald daemon (process {daemon.process.pid})" in second.stderr
    assert "needs PostgreSQL" in worker.stderr
    assert workspace.evald("run").returncode == 0
    assert "PASS" in workspace.evald("history").stdout
    assert daemon.stop(signal.SIGINT) == 0
