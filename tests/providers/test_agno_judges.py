"""Agno's own model classes as the judge, each against its provider's mock."""

import pytest

from evald import AgentAsJudgeEval, JudgeConfig
from evald.subprocesses.child.frameworks.agno_models import describe_model
from tests.providers import mocks
from tests.providers.mocks import KEY
from tests.support.shop import PYTHON


def agno(reference, **fields):
    module, name = reference.split(":")
    return getattr(__import__(f"agno.models.{module}", fromlist=[name]), name)(**fields)


def azure(name, url, **fields):
    return agno(f"azure:{name}", id="my-deployment", azure_endpoint=url, **fields)


def passes(model):
    result = AgentAsJudgeEval("Is polite.", model=model).run(input="Hi", output="Hello")
    assert not result.errors, result.errors
    return result.passed


MODELS = {
    "/v1/responses": (
        mocks.Provider,
        lambda url: agno(
            "openai:OpenAIResponses", id="x-pro", base_url=f"{url}/v1", api_key=KEY, reasoning_effort="low"
        ),
    ),
    "/v1/messages": (
        mocks.Anthropic,
        lambda url: agno("anthropic:Claude", api_key=KEY, client_params={"base_url": url}),
    ),
    "/anthropic/v1/messages": (
        mocks.Anthropic,
        lambda url: agno("azure.claude:Claude", api_key=KEY, base_url=f"{url}/anthropic/"),
    ),
    "/openai/deployments/my-deployment/chat/completions?api-version=2024-10-21": (
        mocks.Azure,
        lambda url: azure("AzureOpenAI", url, api_key=KEY),
    ),
    "/openai/deployments/my-deployment/chat/completions?api-version=2025-01-01": (
        mocks.Azure,
        lambda url: azure("AzureOpenAI", url, azure_ad_token_provider=lambda: "entra-token", api_version="2025-01-01"),
    ),
    "/openai/responses?api-version=2025-04-01-preview": (
        mocks.Azure,
        lambda url: azure("AzureOpenAIResponses", url, api_key=KEY),
    ),
}


@pytest.mark.parametrize("has_client", [False, True], ids=["new", "used before"])
@pytest.mark.parametrize("path", MODELS)
def test_a_model_judges_at_its_providers_route(new_server, path, has_client):
    provider, make = MODELS[path]
    server = new_server(provider())
    model = make(server.url)
    if has_client:
        model.get_client()

    assert passes(model)
    assert [request.path for request in server.requests] == [path]


@pytest.mark.parametrize(
    ("name", "provider", "url_variable", "key_variable"),
    [
        ("anthropic:claude-sonnet-5-5", mocks.Anthropic, "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"),
        ("google:gemini-3.7-flash", mocks.Gemini, "GOOGLE_GEMINI_BASE_URL", "GOOGLE_API_KEY"),
        ("azure-openai:my-deployment", mocks.Azure, "AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY"),
    ],
)
def test_a_models_name_takes_the_providers_variables(
    new_server, monkeypatch, name, provider, url_variable, key_variable
):
    monkeypatch.setenv(url_variable, new_server(provider()).url)
    with pytest.raises(ValueError, match=f"has no API key, so set {key_variable}"):
        passes(name)

    monkeypatch.setenv(key_variable, KEY)
    assert passes(name)


def test_headers_and_reasoning_come_along_and_a_key_among_them_is_masked(new_server):
    server = new_server(lambda request: {"error": f"who is {request.headers['x-gateway-key']}?"})
    fields = {"default_headers": {"X-Gateway-Key": "the-gateways-key"}, "default_query": {"team": "a"}}
    model = agno("openai:OpenAIChat", base_url=server.url, api_key=KEY, reasoning_effort="low", **fields)
    settings = describe_model(model) | {"attempts": 1}

    result = AgentAsJudgeEval("Is polite.", model=JudgeConfig(**settings)).run(input="Hi", output="Hello")

    assert "who is [redacted]?" in str(result.errors)
    assert (server.requests[0].path, server.requests[0].json["reasoning_effort"]) == ("/chat/completions?team=a", "low")


def test_claude_on_a_cloud_is_refused_and_not_sent_to_anthropic(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)

    with pytest.raises(ValueError, match="its cloud's own credentials"):
        describe_model(agno("vertexai.claude:Claude"))


EVALS_FILE = """
    from agno.agent import Agent
    from agno.eval import Case
    from agno.models.google import Gemini
    from agno.models.openai import OpenAIChat

    agent = Agent(model=OpenAIChat(base_url="{agent}", api_key="none"), telemetry=False)
    judge = Gemini(id="gemini-3.7-flash", api_key="{key}", client_params={{"http_options": {{"base_url": "{judge}"}}}})
    CASES = [Case(name="a", agent=agent, input="Hi", criteria="Is polite.", judge_model=judge)]
"""


def test_gemini_judges_a_case_of_an_evals_file(workspace, shop, new_server):
    judge = new_server(mocks.Gemini())
    workspace.write("config/evald.yaml", {"version": 1})
    workspace.write("config/suites/suite.yaml", {"cases": "../../evals/cases.py", "python": str(PYTHON)})
    workspace.write("evals/cases.py", EVALS_FILE.format(agent=shop.model_url, judge=judge.url, key=KEY))

    result = workspace.run().only

    assert (result["status"], result["judge_passed"], len(judge.requests)) == ("pass", True, 1)
