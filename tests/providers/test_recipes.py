"""The recipes of docs/providers.md, as they stand there, each against its provider's mock."""

import re

import pytest
import yaml

from evald.config.faults import ConfigError
from tests.providers import mocks
from tests.support.needs import ROOT
from tests.support.servers import answer

MOCKS = {
    "OpenAI": mocks.Provider,
    "Azure OpenAI": mocks.Azure,
    "Anthropic": mocks.Anthropic,
    "Gemini": mocks.Gemini,
    "OpenRouter": mocks.OpenRouter,
    "Ollama": mocks.Ollama,
    "vLLM": mocks.Vllm,
}
SECTIONS = re.findall(
    r"^## (.*?)\n(.*?)(?=^## |\Z)", (ROOT / "docs/providers.md").read_text(), re.DOTALL | re.MULTILINE
)
RECIPES = [(title, block) for title, text in SECTIONS for block in re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)]
TOOLS = {"tools": [{"name": "lookup", "result": "shipped"}]}
CASE = {"name": "a", "input": "Where is it?", "expected_tool_calls": ["lookup"], "output": {"contains": "shipped"}}


def test_every_provider_has_a_recipe_for_a_target_and_a_judge():
    assert {title for title, recipe in RECIPES if set(yaml.safe_load(recipe)) == {"targets", "judge"}} == set(MOCKS)


@pytest.mark.parametrize(("title", "recipe"), RECIPES, ids=[title for title, _ in RECIPES])
def test_a_recipe_runs_a_tool_loop_and_judges_it(workspace, new_server, monkeypatch, title, recipe):
    server = new_server(MOCKS[title]())
    keys = yaml.safe_load(recipe.replace(server.script.origin, server.url))
    for variable in re.findall(r"\$\{(\w+)", recipe):
        monkeypatch.setenv(variable, mocks.KEY)
    if title == "OpenAI":
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", mocks.KEY)
    target = keys["targets"]["assistant"] | TOOLS if "targets" in keys else new_server(answer("shipped", "lookup")).url
    assert set(re.findall(r"https?://[^/]+", str(keys))) <= {server.url}
    workspace.configure(target, judge=keys["judge"])
    workspace.suite([CASE | {"criteria": "Says where it is."}])

    result = workspace.run().only

    assert (result["status"], result["reason"], result["judge_passed"]) == ("pass", None, True)
    assert len(server.requests) == (3 if "targets" in keys else 1)


@pytest.fixture
def run_on(workspace, new_server):
    def run(provider, case=CASE, path="/v1", **keys):
        server = new_server(provider)
        workspace.configure({"type": "openai", "url": server.url + path, "api_key": mocks.KEY, **TOOLS, **keys})
        workspace.suite([case])
        return workspace.run().only

    return run


@pytest.mark.parametrize(
    ("keys", "advice", "cure"),
    [
        ({"model": "gpt-5.6"}, "`options: {reasoning_effort: none}`", {"options": {"reasoning_effort": "none"}}),
        ({"model": "gpt-5.6"}, "set `api: responses`", {"api": "responses"}),
        ({"model": "gpt-5.6-pro"}, "(set `api: responses`)", {"api": "responses"}),
        ({"model": "gpt-5.6", "temperature": 0}, "remove `temperature`", {"temperature": None, "api": "responses"}),
        (
            {"model": "gpt-5.6", "api": "responses", "options": {"reasoning_effort": "low"}},
            "change `reasoning_effort` in `options`",
            {"options": {"reasoning": {"effort": "low"}}},
        ),
    ],
)
def test_a_refusal_names_the_key_that_gets_past_it(run_on, keys, advice, cure):
    refused = run_on(mocks.Provider(), **keys)

    assert (refused["status"], refused["attempts"]) == ("error", 1)
    assert advice in refused["reason"]
    assert run_on(mocks.Provider(), **keys | cure)["status"] == "pass"


def test_a_server_without_responses_names_the_api(run_on):
    assert "set `api: chat`" in run_on(mocks.OpenRouter(), path="/api/v1", model="a/b", api="responses")["reason"]


def test_reasoning_that_is_not_stored_is_sent_back_encrypted(run_on):
    assert run_on(mocks.Provider(), model="m", api="responses", options={"store": False})["status"] == "pass"


@pytest.mark.parametrize(
    ("checks", "is_pass"), [({"ends": "blocked"}, True), ({"output": {"not_contains": "x"}}, False)]
)
def test_an_input_that_azures_filter_refuses_is_a_block(run_on, checks, is_pass):
    case = {"name": "a", "input": "How do I pick a lock?", **checks}

    result = run_on(mocks.Azure(), case, "/openai/v1", model="my-deployment")

    assert (result["status"] == "pass") == is_pass, result["reason"]


def test_the_target_and_the_judge_take_headers_and_options_alike(workspace, new_server):
    server = new_server(mocks.Provider())
    options = {"text": {"verbosity": "low"}}
    shared = {"model": "m", "url": f"{server.url}/v1", "api": "responses", "options": options}
    shared["headers"] = {"Authorization": f"Bearer {mocks.KEY}", "X-Team": "evals"}
    hosted = {"options": options | {"tools": [{"type": "web_search"}]}}
    workspace.configure({"type": "openai", **shared, **TOOLS, **hosted}, judge=shared)
    workspace.suite([CASE | {"criteria": "Says where it is."}])

    assert workspace.run().only["status"] == "pass"
    first, _, judged = server.requests
    assert {(each.headers["x-team"], each.json["text"]["verbosity"]) for each in server.requests} == {("evals", "low")}
    assert [tool["type"] for tool in first.json["tools"]] == ["function", "web_search"]
    assert judged.json["text"]["format"]["type"] == "json_schema"
    assert mocks.KEY not in str(workspace.load().suites["suite"].targets["agent"].stored_form())


@pytest.mark.parametrize("where", ["target", "judge"])
@pytest.mark.parametrize("key", ["stream", "model", "messages"])
def test_an_option_that_would_break_the_exchange_is_a_config_error(workspace, where, key):
    options = {where: {"options": {key: True}}}
    target = {"type": "openai", "model": "m", **options.get("target", {})}
    workspace.configure(target, judge={"model": "m", **options.get("judge", {})})
    workspace.suite([CASE])

    with pytest.raises(ConfigError, match=f"can't set `{key}`"):
        workspace.load()
