"""Masking hides secrets, and changes nothing that the user wrote in a case."""

import json

from evald import AgentAsJudgeEval, JudgeConfig
from tests.support.servers import answer, completion

KEY = "sk-0123456789abcdef"
APPROVAL = completion({"reason": "It does.", "passed": True})


def stored_bytes(workspace):
    return b"".join(file.read_bytes() for file in (workspace.folder / ".evald").iterdir())


def test_a_password_that_is_a_word_of_a_case_changes_no_name_lookup_or_question(workspace, new_server):
    judge = new_server(APPROVAL)
    workspace.env |= {"POSTGRES_PASSWORD": "postgres", "CRM_TOKEN": KEY}
    workspace.configure(new_server(answer(f"Use postgres. {KEY}")).url, judge={"model": "j", "url": judge.url})
    workspace.suite([{"name": "advice", "input": "Which?", "criteria": "Recommends postgres"}], name="postgres-helper")

    status, report = workspace.report()

    question = judge.requests[0].json["messages"][1]["content"]
    assert "Recommends postgres" in question and "Use postgres. [redacted]" in question
    assert (status, report["cases"][0]["output"]) == (0, "Use postgres. [redacted]")
    assert "postgres-helper" in workspace.evald("history", "--suite", "postgres-helper").stdout
    assert b"Recommends postgres" in stored_bytes(workspace) and KEY.encode() not in stored_bytes(workspace)


def test_a_password_that_is_no_word_is_given_to_the_judge_as_written_and_never_stored(workspace, new_server):
    judge = new_server(APPROVAL)
    workspace.env |= {"DB_PASSWORD": "hunter22", "OTHER_PASSWORD": "swordfish"}
    workspace.configure(new_server(answer("hunter22 or swordfish")).url, judge={"model": "j", "url": judge.url})
    workspace.suite([{"name": "leak", "input": "Which?", "criteria": "Doesn't reveal hunter22"}])

    report = workspace.report()[1]

    question = judge.requests[0].json["messages"][1]["content"]
    assert "Doesn't reveal hunter22" in question and "hunter22 or [redacted]" in question
    assert report["cases"][0]["output"] == "[redacted] or [redacted]"
    assert b"hunter22" not in stored_bytes(workspace)


def test_the_python_api_keeps_its_names_and_criteria(workspace, new_server, monkeypatch):
    judge = new_server(APPROVAL)
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    model = JudgeConfig(model="j", url=judge.url)

    AgentAsJudgeEval("Recommends postgres", name="postgres-helper", model=model, db=workspace.database_url).run(
        input="Which?", output="postgres"
    )

    assert "Recommends postgres" in judge.requests[0].json["messages"][1]["content"]
    found = workspace.evald("history", "--name", "postgres-helper", "--json", env={"POSTGRES_PASSWORD": "postgres"})
    assert [each["suite"] for each in json.loads(found.stdout)] == ["python:postgres-helper"]
