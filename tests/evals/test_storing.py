import asyncio
import json

import pytest
from sqlalchemy import inspect, make_url

from evald import (
    AccuracyEval,
    AgentAsJudgeEval,
    Case,
    EvaldError,
    ReliabilityEval,
    ReliabilityEvaluator,
    ToolCall,
    Transcript,
    run_cases,
)
from evald.report.case_report import case_report
from evald.store import tables
from evald.store.plans import target_definitions
from evald.store.results import stream_results
from evald.store.runs import get_run

CALLED = Transcript("4", [ToolCall("add")])


def stored(workspace, run_id):
    with workspace.database() as database:
        with database.reading() as connection:
            run = get_run(connection, run_id)
        return run, list(stream_results(database, run))


def rows(workspace, *names):
    with workspace.database() as database, database.reading() as connection:
        return [row for name in names for row in connection.execute(tables.metadata.tables[name].select())]


def with_driver(url, driver):
    return make_url(url).set(drivername=driver).render_as_string(hide_password=False)


def test_an_agno_database_holds_both_its_sessions_and_the_run(on_both, model_url):
    from agno.db.postgres import PostgresDb
    from agno.db.sqlite import SqliteDb

    from tests.rig.agentos import build

    url = on_both.database_url
    if url.startswith("sqlite"):
        db = SqliteDb(db_file=make_url(url).database)
    else:
        db = PostgresDb(db_url=with_driver(url, "postgresql+psycopg"), db_schema="public")
    agent = build(model_url, db=db)[0]["calculator"]
    response = agent.run("What is 10!?", session_id="before")
    agnos_tables = set(inspect(db.db_engine).get_table_names())

    result = ReliabilityEval(name="math", agent_response=response, expected_tool_calls=["add"], db=db).run()
    agent.run("What is 2+2?", session_id="after")

    assert agnos_tables and all(name.startswith("agno_") for name in agnos_tables)
    assert not [name for name in tables.metadata.tables if name.startswith("agno_")]
    assert agent.get_session("before").runs and agent.get_session("after").runs
    run, (case,) = stored(on_both, result.run_id)
    assert (run.suite, run.state, run.summary.status, run.models) == (
        "python:math",
        "finished",
        "FAIL",
        ["scripted-v1"],
    )
    assert (case_report(case).to_json()["tools_called"], case_report(case).to_json()["missing_tool_calls"]) == (
        ["factorial"],
        ["add"],
    )
    with on_both.database() as database, database.reading() as connection:
        (target,) = target_definitions(connection, [case.outcome.target_version]).values()
    assert target["agent"] == "calculator"
    assert not rows(on_both, "evald_incidents", "evald_outbox", "evald_case_histories")
    db.db_engine.dispose()


def test_an_async_agno_database_serves_both_forms(on_postgres):
    from agno.db.postgres import AsyncPostgresDb

    db = AsyncPostgresDb(db_url=with_driver(on_postgres.database_url, "postgresql+psycopg_async"))
    evaluation = ReliabilityEval(agent_response=CALLED, expected_tool_calls=["add"], db=db)

    for result in (evaluation.run(), asyncio.run(evaluation.arun())):
        assert stored(on_postgres, result.run_id)[0].summary.status == "PASS"


def test_every_kind_of_eval_shows_in_history_and_on_the_pages(workspace, rig, judge_model, new_judge, new_server):
    db, quiet = workspace.database_url, {"print_results": False, "print_summary": False}
    judge = AgentAsJudgeEval("Polite.", name="tone", model=new_judge({"reason": "", "passed": False}, "?")[0], db=db)
    accuracy = AccuracyEval("2+2?", 'Mentions "4"', rig["calculator"], model=judge_model, num_iterations=2, db=db)
    news = Case("news", "Any news?", team=rig["news-team"], expected_tool_calls=("search_news",))
    results = [
        ReliabilityEvaluator(["add"], db=db).run(CALLED, print_results=False),
        accuracy.run(**quiet),
        judge.run(cases=[{"input": "a", "output": "b"}] * 2),
        run_cases([news], db=db),
    ]

    history = json.loads(workspace.evald("history", "--json").stdout)
    assert [run["id"] for run in history] == [result.run_id for result in reversed(results)]
    workspace.configure(new_server().url)
    workspace.suite([{"name": "c", "input": "c", "expected_tool_calls": ["t"]}])
    daemon = workspace.serve()
    shown = [daemon.get(f"/runs/{result.run_id}")["cases"] for result in results]
    assert [[(each["name"], each["status"], each["trials"]) for each in cases] for cases in shown] == [
        [("reliability", "pass", 1)],
        [("accuracy", "pass", 2)],
        [("tone 1", "fail", 1), ("tone 2", "error", 1)],
        [("news", "pass", 1)],
    ]
    assert "tone 2" in daemon.get(f"/ui/runs/{results[2].run_id}")
    assert [each["name"] for each in daemon.get("/eval-runs?team_id=news-team")["data"]] == ["news"]


def test_secrets_and_unstorable_text_reach_no_row_file_or_terminal(on_both, new_judge, monkeypatch, capsys):
    monkeypatch.setenv("CRM_TOKEN", "token-of-the-crm")
    text, saved = "token-of-the-crm, key-of-the-judge", on_both.folder / "saved.json"
    model = new_judge({"reason": text, "passed": False})[0].model_copy(update={"api_key": "key-of-the-judge"})
    transcript = Transcript(f"{text} \x00 \ud800", [ToolCall("fetch", {"q": text}, result=text)])

    AgentAsJudgeEval(text, name="n", model=model, db=on_both.database_url, file_path_to_save_results=saved).run(
        input=f"{text} \x00", output=transcript, print_results=True
    )

    for written in (repr(rows(on_both, *tables.metadata.tables)), saved.read_text(), capsys.readouterr().out):
        assert "[redacted], [redacted]" in written and "-of-the-" not in written


def test_a_database_that_cannot_be_used_is_found_before_the_agent_is_paid_for(tmp_path):
    from agno.db.in_memory import InMemoryDb

    asked = []
    (tmp_path / "file").write_text("")
    for db, message in (
        (InMemoryDb(), "SQLite or PostgreSQL, not a InMemoryDb"),
        ("mysql://user@127.0.0.1/db", "should be sqlite:///"),
        (f"sqlite:///{tmp_path}/file/evald.db", "can't be used"),
    ):
        with pytest.raises(EvaldError, match=message):
            AccuracyEval("a", "b", asked.append, db=db).run()
    assert not asked
