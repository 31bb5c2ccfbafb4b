import contextlib
import json

import pytest

from evald import ReliabilityEval, ToolCall, Transcript
from tests.support.needs import reference
from tests.support.servers import Reply, answer, in_turn
from tests.support.workspace import case
from tests.web.regression import stage_regression


@pytest.fixture
def client(on_both, web):
    with contextlib.ExitStack() as stack:
        stage_regression(on_both, stack)
    return web(on_both)


def rows(client, **query):
    return client.get("/eval-runs", params=query).json()["data"]


def lacks(ours, theirs):
    """The keys of AgentOS's reply that ours doesn't have, at any depth."""
    if isinstance(theirs, list):
        return lacks(ours[0], theirs[0]) if ours and theirs else []
    if isinstance(theirs, dict):
        return [missing for key in theirs for missing in (lacks(ours[key], theirs[key]) if key in ours else [key])]
    return []


def test_rows_have_every_field_that_agentos_serves(client):
    kinds = {
        "reliability": "reliability_pass",
        "accuracy": "accuracy",
        "agent_as_judge": "judge",
        "performance": "performance",
    }
    for eval_type, name in kinds.items():
        captured = json.loads(reference(f"agentos/evals_get_{name}.json").read_text())
        assert lacks(rows(client, eval_types=eval_type)[0], captured) == []
    for name, path in {"no_match": "/eval-runs?type=workflow", "get_404": "/eval-runs/nothing"}.items():
        assert lacks(client.get(path).json(), json.loads(reference(f"agentos/evals_{name}.json").read_text())) == []


def test_pages_in_any_order_add_up_to_each_row_once_and_filters_combine(client):
    everything = rows(client, limit=100)
    assert len({row["id"] for row in everything}) == 4 * 5
    for key in ("created_at", "name", "eval_type", "model_id"):
        paged = [row for page in range(1, 9) for row in rows(client, sort_by=key, sort_order="asc", limit=3, page=page)]
        assert [row[key] for row in paged] == sorted(row[key] for row in everything)
        assert paged[::-1] == rows(client, sort_by=key, limit=100)
    wanted = [row for row in everything if row["model_id"] == "v1" and row["eval_type"] in ("accuracy", "performance")]
    assert rows(client, model_id="v1", eval_types="accuracy, performance") == wanted != []
    assert rows(client, type="team") == rows(client, agent_id="other") == rows(client, workflow_id="w") == []
    assert "eval_types" in client.get("/eval-runs?eval_types=nonsense").json()["detail"]


def test_names_sort_across_runs_that_chose_different_cases(on_both, new_server, web):
    on_both.configure(new_server(answer("ok", "t")).url)
    for names in ("ca", "abc", "ca", "db"):
        on_both.suite([case(name) for name in names])
        on_both.run()
    client = web(on_both)
    paged = [row for page in range(1, 6) for row in rows(client, sort_by="name", sort_order="asc", limit=2, page=page)]
    assert paged == sorted(rows(client, sort_order="asc"), key=lambda row: row["name"])
    assert "".join(row["name"] for row in paged) == "aaabbcccd"


def test_a_call_with_a_wrong_argument_is_not_missing_here_or_in_python_or_in_a_report(workspace, web):
    workspace.configure("http://127.0.0.1:9")
    workspace.suite([case("a")])
    result = ReliabilityEval(
        agent_response=Transcript("3", [ToolCall("add", {"a": 1})]),
        expected_tool_calls=["add", "multiply"],
        expected_tool_call_arguments={"add": {"a": 2}},
        db=workspace.database_url,
    ).run()
    client = web(workspace)

    (row,) = rows(client)
    (reported,) = client.get(f"/runs/{result.run_id}").json()["cases"]

    assert result.missing_tool_calls == row["eval_data"]["missing_tool_calls"] == reported["missing_tool_calls"]
    assert result.missing_tool_calls == ["multiply"]
    assert result.failed_argument_checks == row["eval_data"]["failed_argument_checks"] == ["add"]


def test_an_error_is_neither_passed_nor_failed_and_a_tolerated_failure_has_passed(workspace, new_server, web):
    flaky = in_turn(answer("no"), answer("yes", "t"))
    workspace.configure(new_server(lambda r: Reply(status=400) if r.json["case"] == "down" else flaky(r)).url)
    workspace.suite([case("down", output={"contains": "x"}, max_seconds=9), case("shaky")], trials=2, min_pass_rate=0.5)
    workspace.run()
    found = {(row["name"], row["eval_type"]): row["eval_data"]["eval_status"] for row in rows(web(workspace))}
    errors = {("down", kind): "ERROR" for kind in ("reliability", "accuracy", "performance")}
    assert found == errors | {("shaky", "reliability"): "PASSED"}


def test_a_teams_rows_have_its_id_and_no_agent(workspace, new_server, web):
    agentos = new_server(json.loads(reference("agentos/team_clean.json").read_text()))
    workspace.configure({"type": "agentos", "url": agentos.url, "team": "news-team"})
    workspace.suite([case("a", expected_tool_calls=["search_news"])])
    workspace.run()
    client = web(workspace)
    (row,) = rows(client, type="team", team_id="news-team")
    assert (row["agent_id"], row["eval_data"]["passed_tool_calls"], rows(client, type="agent")) == (
        None,
        ["search_news"],
        [],
    )
