import contextlib
import re
import subprocess
import sys
import zipfile

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hatchling.builders.wheel import WheelBuilder
from procrastinate import App, SyncPsycopgConnector
from procrastinate.schema import SchemaManager
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from sqlalchemy import create_engine, event, inspect, text

from evald import AgentAsJudgeEval, JudgeConfig
from evald.errors import EvaldError
from evald.store.database import Database
from evald.store.schema import MIGRATIONS, PROCRASTINATE_SCHEMA, migrate
from evald.store.tables import REVISION, VERSION_TABLE, metadata
from tests.support.daemons import read, stored_runs
from tests.support.needs import ROOT
from tests.support.servers import answer
from tests.support.workspace import case

POSTGRES_LAYOUT = [
    "SELECT relname, relkind FROM pg_class WHERE relnamespace = 'public'::regnamespace",
    "SELECT typname FROM pg_type WHERE typnamespace = 'public'::regnamespace",
    "SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint WHERE connamespace = 'public'::regnamespace",
    "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'",
    "SELECT table_name, column_name, data_type, is_nullable, column_default FROM information_schema.columns"
    " WHERE table_schema = 'public'",
]
SLOW_IMPORTS = """
import sys
from evald.store.database import Database

Database.open(sys.argv[1]).close()
print([name for name in ("alembic", "procrastinate") if name in sys.modules])
"""
FIRST_START = """
import sys
import alembic.command
from evald.store.database import Database

print(flush=True)
sys.stdin.read()
Database.open(sys.argv[1]).close()
"""


@pytest.mark.parametrize("start", ["empty", "0001"])
def test_the_migrations_build_what_the_tables_say(on_both, start):
    start_from(on_both, start)

    def is_ours(name, kind, _):
        return kind != "table" or not name.startswith("procrastinate_")

    with on_both.database() as database, database.reading() as connection:
        options = {"version_table": VERSION_TABLE, "include_name": is_ours}
        context = MigrationContext.configure(connection, opts=options)

        assert compare_metadata(context, metadata) == []
        assert context.get_current_revision() == REVISION
        for table in metadata.sorted_tables:  # Alembic doesn't compare these.
            built = inspect(connection).get_pk_constraint(table.name)["constrained_columns"]
            assert built == [column.name for column in table.primary_key]


def sqlite_layout(connection):
    """The clauses of each table and index. A rename adds quotes, and a new column goes on the line before it."""
    rows = connection.execute(text("SELECT name, sql FROM sqlite_master"))
    layout = {}
    for name, sql in rows:
        # In a table that ends with a column, the new one comes just before the closing bracket.
        sql = re.sub(r"(?s)^(CREATE TABLE.*)\)$", r"\1\n)", (sql or "").replace('"', ""))
        layout[name] = sorted(clause.strip() for clause in re.split(r",(?![^(\n]*\))|\n", sql) if clause.strip())
    return layout


def postgres_layout(connection):
    return [sorted(connection.execute(text(query)).all(), key=str) for query in POSTGRES_LAYOUT]


@contextlib.contextmanager
def bare_transaction(workspace):
    """A transaction in a database whose schema evald has neither created nor migrated."""
    (workspace.folder / ".evald").mkdir(exist_ok=True)
    with Database(workspace.database_url) as database, database.writing() as connection:
        yield connection


def start_from(workspace, revision):
    if revision != "empty":
        with bare_transaction(workspace) as connection:
            migrate(connection, revision)


def test_a_new_sqlite_file_is_what_the_migrations_would_have_made(workspace, tmp_path):
    engine = create_engine(f"sqlite:///{tmp_path}/migrated.db")
    with engine.begin() as migrated, workspace.database() as database, database.reading() as created:
        migrate(migrated)

        assert sqlite_layout(created) == sqlite_layout(migrated)
    engine.dispose()


def test_a_new_postgres_database_is_what_the_migrations_would_have_made_down_to_every_name(on_postgres, postgres):
    with Database(postgres.new_database()) as database, database.writing() as migrated:
        migrate(migrated)
        layout = postgres_layout(migrated)

    assert read(on_postgres, postgres_layout) == layout
    relations = [row.relname for row in layout[0]]
    assert [name for name in relations if not name.startswith(("evald_", "procrastinate_", "idx_procrastinate_"))] == []


def test_the_stored_procrastinate_schema_is_that_of_the_installed_version_with_its_licence():
    notice, _, statements = PROCRASTINATE_SCHEMA.read_text(encoding="utf-8").partition("\n\n")

    assert statements == SchemaManager.get_schema()
    assert "MIT License" in notice


def test_no_migration_imports_evald_or_procrastinate():
    sources = [file.read_text() for file in (MIGRATIONS / "versions").glob("*.py")]

    assert len(sources) == int(REVISION)
    assert not any(re.search(r"^\s*(from|import) (evald|procrastinate|\.)", source, re.MULTILINE) for source in sources)


def test_the_wheel_holds_every_file_of_the_migrations(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    needed = [*(ROOT / "evald/store/migrations").rglob("*.py"), *(ROOT / "evald/store/migrations").glob("*.sql")]

    with zipfile.ZipFile(wheel) as archive:
        assert {file.relative_to(ROOT).as_posix() for file in needed} <= set(archive.namelist())


def test_an_up_to_date_database_is_opened_without_alembic_or_procrastinate(on_both):
    on_both.database().close()

    done = subprocess.run([sys.executable, "-c", SLOW_IMPORTS, on_both.database_url], capture_output=True, text=True)

    assert (done.stdout, done.stderr) == ("[]\n", "")


def test_a_daemon_on_sqlite_never_imports_procrastinate(workspace, new_server):
    workspace.configure(new_server(answer("ok", "t")).url)
    workspace.suite([case("a")])
    daemon = workspace.serve(env={"PYTHONPROFILEIMPORTTIME": "1"})

    assert daemon.run()["summary"]["status"] == "PASS"

    assert "evald.store.dispatch" in daemon.log
    assert "procrastinate" not in daemon.log


def test_an_applications_tables_are_left_alone_whatever_their_names(on_both, new_server, model_url):
    names = ("results", "runs", "cases", "alembic_version")
    with bare_transaction(on_both) as connection:
        for name in names:
            connection.execute(text(f"CREATE TABLE {name} (id INTEGER PRIMARY KEY, version_num TEXT)"))
            connection.execute(text(f"INSERT INTO {name} VALUES (1, '0001')"))
        connection.execute(text("CREATE INDEX results_by_name ON results (version_num)"))
    on_both.configure(new_server(answer("ok", "t")).url)
    on_both.suite([case("a")])

    evaluation = AgentAsJudgeEval('Mentions "4"', model=JudgeConfig(model="m", url=model_url), db=on_both.database_url)
    evaluation.run(input="2+2?", output="4").assert_passed()
    assert on_both.run().statuses == {"a": "pass"}

    assert len(stored_runs(on_both)) == 2
    with bare_transaction(on_both) as connection:
        assert [connection.execute(text(f"SELECT * FROM {name}")).all() for name in names] == [[(1, "0001")]] * 4
        assert [index["name"] for index in inspect(connection).get_indexes("results")] == ["results_by_name"]


def test_an_applications_procrastinate_jobs_are_left_alone(on_postgres, new_server):
    with App(connector=SyncPsycopgConnector(conninfo=on_postgres.database_url)).open() as app:
        app.schema_manager.apply_schema()
        app.configure_task("send_mail").defer(to="a@example.com")
        before = app.job_manager.list_jobs()
        on_postgres.configure(new_server(answer("ok", "t")).url)
        on_postgres.suite([case("a")])
        daemon = on_postgres.serve()

        assert daemon.run()["summary"]["status"] == "PASS"

        assert daemon.stop() == 0
        assert app.job_manager.list_jobs() == before


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://user:p%40ss@db.test:5433/name?sslmode=require&options=-c+search_path%3Devals",
        "postgresql:///name?host=/run/postgresql&port=5433&connect_timeout=9",
        "postgresql://user@/name?host=a.test:5432&host=b.test:5433&target_session_attrs=primary",
        "postgresql://user@/name?host=a.test,b.test&port=5432,5433",
        "postgresql://user@[::1]/name",
    ],
)
def test_procrastinate_connects_to_where_sqlalchemy_does(url):
    used = {}

    def note_parameters(dialect, record, arguments, parameters):
        used.update(parameters)
        raise InterruptedError

    with Database(url) as database:
        event.listen(database._engine, "do_connect", note_parameters)
        with pytest.raises(InterruptedError):
            database._engine.connect()
        del used["context"]

        assert conninfo_to_dict(make_conninfo(**database.postgres_parameters())) == conninfo_to_dict(
            make_conninfo(**used)
        )


@pytest.mark.parametrize("start", ["empty", "0001"])
def test_first_starts_that_race_all_succeed(on_both, start):
    start_from(on_both, start)
    command = [sys.executable, "-c", FIRST_START, on_both.database_url]
    pipes = subprocess.PIPE
    racers = [subprocess.Popen(command, stdin=pipes, stdout=pipes) for _ in range(3)]
    for racer in racers:
        with racer.stdout:
            racer.stdout.readline()
    for racer in racers:
        racer.stdin.close()

    assert [racer.wait(60) for racer in racers] == [0, 0, 0]
    with on_both.database() as database, database.reading() as connection:
        assert connection.scalars(text(f"SELECT version_num FROM {VERSION_TABLE}")).all() == [REVISION]


def test_a_schema_from_a_newer_evald_is_refused(on_both):
    with on_both.database() as database, database.writing() as connection:
        connection.execute(text(f"UPDATE {VERSION_TABLE} SET version_num = '9999'"))

    with pytest.raises(EvaldError, match="schema 9999, from a newer evald"):
        on_both.database()
