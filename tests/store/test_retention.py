import asyncio
from datetime import timedelta

import pytest
from sqlalchemy import event, func, select

from evald.clock import utc_now
from evald.records.runs import RunRequest
from evald.store import retention, tables
from evald.store.plans import Plan
from evald.store.queue import enqueue
from tests.support.daemons import numbered_cases, read, stored_runs, webhook
from tests.support.servers import answer
from tests.support.workspace import case


def prune(workspace, before=None, **options):
    with workspace.database() as database:
        return asyncio.run(retention.prune(database, before=before or utc_now(), **options))


def count(workspace, table):
    return read(workspace, lambda connection: connection.scalar(select(func.count()).select_from(table)))


def ids(workspace):
    return [run.id for run in stored_runs(workspace)]


def test_what_an_open_incident_needs_outlives_retention_and_goes_once_it_is_closed(on_both, new_server):
    target = new_server(answer("ok", "t"))
    on_both.configure(target.url, notify=webhook(new_server()))
    on_both.suite([case("a")])
    _, last_good = on_both.night(), on_both.night()
    target.script = answer("ok")
    opening, _, latest = on_both.night(), on_both.night(), on_both.night()
    assert opening.event_types == ["cases.failed"]

    assert prune(on_both, utc_now() - timedelta(days=1)) == retention.Pruned()
    assert prune(on_both, dry_run=True).runs == 2
    assert prune(on_both) == retention.Pruned(runs=2, kept_runs=3)
    assert ids(on_both) == [each.run.id for each in (last_good, opening, latest)]
    assert on_both.night().events == []

    target.script = answer("ok", "t")
    recovery, latest = on_both.night(), on_both.night()
    assert recovery.event_types == ["cases.recovered"]
    prune(on_both)
    assert ids(on_both) == [each.run.id for each in (opening, recovery, latest)]  # Pending alerts link to two.

    with on_both.database() as database, database.writing() as connection:
        connection.execute(tables.outbox.update().values(state="sent", ended_at=utc_now()))
    assert prune(on_both).deliveries == 2
    prune(on_both)
    assert (ids(on_both), count(on_both, tables.incidents)) == ([latest.run.id], 0)


def test_a_large_run_goes_in_small_batches_with_its_plan_and_cases_but_a_queued_run_stays(
    on_both, new_server, monkeypatch
):
    monkeypatch.setattr(retention, "BATCH", 10)
    on_both.configure(new_server(answer("ok", "t")).url)
    on_both.suite(numbered_cases(35))
    on_both.run()
    plan, sizes = Plan(on_both.load().suites["suite"].cases[:1]), []
    request = RunRequest(suite="suite", environment="test", trigger="api")
    with on_both.database() as database:
        with database.writing() as connection:
            waiting = enqueue(connection, request, plan, now=utc_now() - timedelta(days=9))
        on_both.suite([case("c1")])
        latest = on_both.run()

        @event.listens_for(database._engine, "after_cursor_execute")
        def note_size(_connection, cursor, statement, *_):
            if statement.startswith("DELETE FROM evald_trials"):
                sizes.append(cursor.rowcount)

        asyncio.run(retention.prune(database, before=utc_now()))

    assert sizes == [10, 10, 10, 5]
    assert ids(on_both) == [waiting.id, latest.run.id]
    left = (tables.trials, tables.results, tables.plan_cases, tables.cases)
    assert [count(on_both, table) for table in left] == [1, 1, 2, 2]


def test_the_command_and_the_daemon_both_apply_retention_days(workspace, new_server):
    url = new_server(answer("ok", "t")).url
    workspace.configure(url)
    workspace.suite([case("a")])
    workspace.run(), workspace.run()
    refused = workspace.evald("prune")
    assert (refused.returncode, "Retention is off" in refused.stderr) == (2, True)

    workspace.configure(url, retention_days=1e-7)
    assert workspace.evald("prune").stdout.startswith("Deleted 1 run, 0 closed incidents and 0 deliveries from before")

    daemon = workspace.serve()
    latest = daemon.run()
    daemon.wait_for(lambda: daemon.logged("history.pruned"))
    assert ids(workspace) == [latest["id"]]


@pytest.mark.parametrize("days", ["-1", "nan"])
def test_a_senseless_number_of_days_is_refused(workspace, days):
    done = workspace.evald("prune", "--days", days)

    assert (done.returncode, done.stderr) == (2, f"--days should be from 0 to 36500, not {days}.\n")
