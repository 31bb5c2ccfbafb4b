"""The released evald fills a database and is killed. The current one upgrades it and carries on.

To cover more: add to `use_the_release` what the database should hold, and write a test that reads `Upgrade`.
A migration that renames or rewrites something also needs an entry in the tables below.
"""

import contextlib
import shutil
import signal
from dataclasses import dataclass, field

import pytest
from sqlalchemy import inspect, text

from evald.store.database import Database
from evald.store.tables import REVISION
from tests.support.daemons import Gate, noted, noting_hooks, webhook
from tests.support.released import using_release
from tests.support.rig import RIG
from tests.support.servers import Reply, Server, answer
from tests.support.workspace import Workspace, case

# Every other table only gains the prefix.
RENAMED_TABLES = {"pasts": "case_histories", "sightings": "model_versions", "notices": "daemon_state"}
RENAMED_COLUMNS = {"blame": "error_source", "barren_starts": "crash_count", "open_hooks": "pending_teardowns"}
# By old table: the columns whose values the upgrade changes. Each has a test of its own.
REWRITTEN_COLUMNS = {"pasts": {"case_version"}, "evald_version": {"version_num"}}

SECRET = "hunter2-of-the-shop"


def noting(word):
    return {"command": ["sh", "-c", f"echo {word} >> ../hooks.txt"]}


CASES = [
    case("plain", input="Où est ma commande ?", context={"user": 7}, output={"contains": "ok"}, max_seconds=50),
    case("breaks"),
    case("slow", timeout_seconds=100),
    case("elsewhere", target="other"),
    case("secret_in_text", input=f"Is {SECRET} a good password?"),
    case("secret_in_hook", setup={"command": ["true", SECRET]}),
    case("hooked", setup=noting("case-setup"), teardown=noting("case-teardown")),
]
EVALS_FILE = """
    from agentos import build
    from agno.eval import Case

    agent = build("{model_url}", "scripted-v1")[0]["calculator"]
    CASES = (
        Case(
            name="from_agno",
            agent=agent,
            input="What is 10!?",
            expected_tool_calls=("factorial",),
            timeout_seconds=100,
            setup=lambda: None,
        ),
    )
"""


@dataclass
class Upgrade:
    """The workspace and its servers, and what was seen at each stage."""

    workspace: Workspace
    target: Server
    receiver: Server
    broken: set = field(default_factory=set)
    # The released API's answers, by path.
    released_api: dict = field(default_factory=dict)
    cut_off_run: str = ""
    queued_run: str = ""
    # Every table's rows: as the release left them, just after the migration, and after `carry_on`.
    released: dict = field(default_factory=dict)
    migrated: dict = field(default_factory=dict)
    carried_on: dict = field(default_factory=dict)
    # The current daemon, which is still running.
    daemon: object = None

    def reply(self, request):
        return answer("ok") if request.json["case"] in self.broken else answer("ok", "t")


def dump(workspace):
    """The rows of all of evald's tables, read without touching the schema."""
    with Database(workspace.database_url) as database, database.reading() as connection:
        names = [name for name in inspect(connection).get_table_names() if not name.startswith("procrastinate_")]
        return {name: connection.execute(text(f"SELECT * FROM {name}")).mappings().all() for name in names}


def configure(upgrade, model_url):
    workspace = upgrade.workspace
    target = {"type": "http", "url": upgrade.target.url, "concurrency": 1}
    environments = {"test": {"targets": {"agent": target, "other": dict(target)}, **noting_hooks()}}
    workspace.write("config/evald.yaml", {"environments": environments, "notify": webhook(upgrade.receiver)})
    workspace.suite(CASES, schedules=[{"cron": "0 0 29 2 *"}], on_model_change={})
    workspace.write("config/suites/agno.yaml", {"cases": "../evals/cases.py"})
    evals_file = workspace.write("config/evals/cases.py", EVALS_FILE.format(model_url=model_url))
    shutil.copy(RIG / "agentos.py", evals_file.parent)
    workspace.env["SHOP_API_KEY"] = SECRET


def use_the_release(upgrade):
    """Leaves histories, an open incident, a pending alert, a schedule override, a cut-off run and a queued one."""
    daemon = upgrade.workspace.serve()
    for suite in ("agno", "suite", "suite"):
        assert daemon.run(suite)["summary"]["status"] == "PASS"

    upgrade.broken.add("breaks")
    assert daemon.run()["summary"]["failed"] == 1
    daemon.wait_for(lambda: upgrade.receiver.requests)

    (schedule,) = daemon.get("/schedules")["data"]
    choice = {"suite": "suite", "key": schedule["key"], "enabled": False}
    assert daemon.request("POST", "/schedules/override", choice)[0] == 200

    paths = ["/incidents", "/schedules", *(f"/runs/{run['id']}" for run in daemon.finished_runs())]
    upgrade.released_api = {path: daemon.get(path) for path in paths}

    gate = Gate()
    upgrade.target.script = lambda request: (
        gate(request) if request.json["case"] == "hooked" else upgrade.reply(request)
    )
    upgrade.cut_off_run = daemon.start_run()
    upgrade.queued_run = daemon.start_run()
    daemon.wait_for(lambda: gate.held and len(daemon.get(f"/runs/{upgrade.cut_off_run}")["cases"]) == len(CASES) - 1)
    daemon.stop(signal.SIGKILL)
    gate.open()


def carry_on(upgrade):
    """Start the current daemon with a receiver that works, let it do all that was waiting, and run each suite."""
    (upgrade.workspace.folder / "config/hooks.txt").unlink()
    upgrade.target.script = upgrade.reply
    upgrade.target.requests.clear()
    upgrade.receiver.script = b""
    upgrade.receiver.requests.clear()
    daemon = upgrade.daemon = upgrade.workspace.serve()
    daemon.ended(upgrade.cut_off_run)
    daemon.ended(upgrade.queued_run)
    assert daemon.run()["summary"]["failed"] == 1
    assert daemon.run("agno")["summary"]["status"] == "PASS"
    daemon.wait_for(lambda: all(each["state"] == "sent" for each in daemon.get("/deliveries")["data"]))


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def upgrade(request, tmp_path_factory, release, model_url):
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None
    with (
        contextlib.closing(Server()) as target,
        contextlib.closing(Server(Reply(status=503))) as receiver,
        contextlib.closing(Workspace(tmp_path_factory.mktemp("upgrade"), url)) as workspace,
    ):
        upgrade = Upgrade(workspace, target, receiver)
        target.script = upgrade.reply
        configure(upgrade, model_url)
        with using_release(workspace, release):
            use_the_release(upgrade)
        upgrade.released = dump(workspace)
        workspace.database().close()
        upgrade.migrated = dump(workspace)
        carry_on(upgrade)
        upgrade.carried_on = dump(workspace)
        yield upgrade


def by_name(rows):
    return {row["name"]: row for row in rows}


def test_the_upgrade_goes_from_the_released_schema_to_the_latest(upgrade):
    assert upgrade.released["evald_version"] == [{"version_num": "0001"}]
    assert upgrade.migrated["evald_version"] == [{"version_num": REVISION}]
    assert all(name.startswith("evald_") for name in upgrade.migrated)


def test_every_stored_value_is_carried_over(upgrade):
    for table, old_rows in upgrade.released.items():
        new_rows = upgrade.migrated["evald_" + RENAMED_TABLES.get(table, table).removeprefix("evald_")]
        columns = [name for row in old_rows[:1] for name in row if name not in REWRITTEN_COLUMNS.get(table, ())]
        old = [[row[name] for name in columns] for row in old_rows]
        new = [[row[RENAMED_COLUMNS.get(name, name)] for name in columns] for row in new_rows]

        assert sorted(new, key=repr) == sorted(old, key=repr), table


def without_new_keys(new, old):
    """A reply may gain keys. It may not lose or change any."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: without_new_keys(new[key], old[key]) for key in new if key in old}
    if isinstance(new, list) and isinstance(old, list):
        return [without_new_keys(*pair) for pair in zip(new, old, strict=True)]
    return new


def test_the_api_shows_old_runs_the_open_incident_and_the_override_as_the_release_did(upgrade):
    assert [each["name"] for each in upgrade.released_api["/incidents"]["data"]] == ["breaks"]
    assert [each["enabled"] for each in upgrade.released_api["/schedules"]["data"]] == [False]

    replies = {path: upgrade.daemon.get(path) for path in upgrade.released_api}
    assert without_new_keys(replies, upgrade.released_api) == upgrade.released_api


def test_the_migration_gives_each_case_the_identity_that_the_config_gives_it_unless_its_text_was_masked(upgrade):
    current = by_name(upgrade.carried_on["evald_case_histories"])
    versions = {row["name"]: row["case_version"] for row in upgrade.released["pasts"]}
    stored = {row["version"]: row for row in upgrade.migrated["evald_cases"]}
    identities = {row["version"]: row["identity"] for row in upgrade.carried_on["evald_cases"]}
    suites = upgrade.workspace.load().suites.values()
    configured = {each.name: each.identity for suite in suites for each in suite.cases}

    assert {name: history["case_identity"] for name, history in current.items()} == configured
    assert [name for name in sorted(versions) if "[redacted]" in stored[versions[name]]["definition"]] == [
        "secret_in_hook",
        "secret_in_text",
    ]
    for name, history in by_name(upgrade.migrated["evald_case_histories"]).items():
        version = versions[name]
        if name == "secret_in_text":
            assert (stored[version]["identity"], history["case_identity"]) == (None, version)
        else:
            assert stored[version]["identity"] == history["case_identity"] == current[name]["case_identity"]
        assert identities[version] == current[name]["case_identity"]


def test_no_case_is_counted_as_edited(upgrade):
    before = by_name(upgrade.released["pasts"])
    after = by_name(upgrade.carried_on["evald_case_histories"])

    assert before.keys() == after.keys() == {"from_agno", *(each["name"] for each in CASES)}
    for name, history in before.items():
        assert history["record"]
        # A case that has an open incident adds nothing to its history.
        new_runs = {"from_agno": 1, "breaks": 0}.get(name, 3)
        assert after[name]["runs"] == history["runs"] + new_runs, name
        assert after[name]["record"].startswith(history["record"]), name


def test_the_cut_off_run_runs_its_pending_teardowns_and_only_the_case_that_it_lacks(upgrade):
    run = upgrade.daemon.get(f"/runs/{upgrade.cut_off_run}")
    asked = [request.json["case"] for request in upgrade.target.requests]

    assert (run["error"], run["summary"]["passed"], run["summary"]["failed"]) == (None, len(CASES) - 1, 1)
    assert noted(upgrade.workspace)[:6] == [
        "case-teardown",
        "teardown",
        "setup",
        "case-setup",
        "case-teardown",
        "teardown",
    ]
    # The two later runs ask every case.
    assert (asked[0], asked.count("hooked"), asked.count("plain")) == ("hooked", 1 + 2, 2)


def test_the_queued_run_follows_it(upgrade):
    cut_off = upgrade.daemon.get(f"/runs/{upgrade.cut_off_run}")
    queued = upgrade.daemon.get(f"/runs/{upgrade.queued_run}")

    assert queued["started_at"] >= cut_off["finished_at"]
    assert (queued["error"], queued["summary"]["passed"]) == (None, len(CASES) - 1)


def test_the_pending_alert_is_sent_with_its_id_and_the_open_incident_raises_no_other(upgrade):
    (pending,) = upgrade.released["outbox"]

    assert pending["state"] == "pending"
    assert upgrade.receiver.event_types() == ["cases.failed"]
    assert [request.headers["webhook-id"] for request in upgrade.receiver.requests] == [pending["id"]]
