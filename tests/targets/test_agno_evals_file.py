"""Evals files written for Agno, on the real library."""

import json

import pytest

from evald.config.faults import ConfigError
from tests.support.needs import ROOT

GOOD = ["factorial", "two_steps_strict", "recovers_from_tool_error", "team_news", "nested_team_news"]


def test_the_rigs_file_passes_its_good_cases_and_none_of_the_broken_ones(workspace, model_url, monkeypatch):
    log = workspace.folder / "hooks.log"
    monkeypatch.setenv("MODEL_URL", model_url)
    monkeypatch.setenv("HOOK_LOG", str(log))
    workspace.write("config/evald.yaml", {"version": 1})
    suite = {"cases": str(ROOT / "tests/rig/cases.py"), "concurrency": 1, "retry": {"backoff_seconds": 0.01}}
    workspace.write("config/suites/suite.yaml", suite)

    ran = workspace.run()

    assert ran.statuses == {
        **dict.fromkeys(GOOD, "pass"),
        **dict.fromkeys(["tool_raises", "call_refused", "judge_says_no"], "fail"),
        **dict.fromkeys(["run_pauses", "provider_down", "too_slow"], "error"),
    }
    assert log.read_text().splitlines() == [
        *("setup", "teardown f-1 factorial passed=True timed_out=False"),
        *("setup", "teardown f-1 team_news passed=True timed_out=False"),
        *("setup", "teardown f-1 too_slow passed=False timed_out=True"),
    ]
    assert ran.cases["recovers_from_tool_error"]["judge_score"] == 9


CASES = """
    from agno.agent import Agent
    from agno.eval import Case
    from agno.models.message import Message
    from agno.models.openai import OpenAIChat
    from agno.scorer import Score
    from agno.tools.calculator import CalculatorTools
    from evals.hooks import teardown

    agent = Agent(model=OpenAIChat(id="scripted-v1"), tools=[CalculatorTools()])

    class Contains:
        async def ascore(self, run, expected):
            return Score(float(expected in run.content), expected in run.content, f"looked for {expected}")

    smoke = {"agent": agent, "tags": ("smoke",)}
    parts = Message(role="user", content=[{"type": "text", "text": "Please."}, {"type": "text", "text": "3!?"}])
    CASES = (
        Case(name="judged", input="What is 5!?", criteria='Mentions "120".', **smoke),
        Case(name="scored", input=parts, scorer=Contains(), expected="6", teardown=teardown, **smoke),
        Case(name="scored low", input="2+2", scorer=Contains(), expected="five", **smoke),
        Case(name="scorer breaks", input="2+2", scorer=Contains(), **smoke),
        Case(name="claude", input="Hi", agent=agent, criteria="Is polite.", judge_model="anthropic:claude"),
    )
"""
HOOKS = """
    import pathlib

    def teardown(context, result):
        seen = (context, result.passed, result.score.reason, result.tools_called, result.response.status.value)
        pathlib.Path("seen").write_text(repr(seen))
"""


def test_a_file_runs_with_no_config_at_all_and_streams_with_v(workspace, model_url):
    workspace.write("evals/cases.py", CASES)
    workspace.write("evals/hooks.py", HOOKS)
    env = {"OPENAI_BASE_URL": model_url, "OPENAI_API_KEY": "any-key", "COLUMNS": "120"}

    done = workspace.evald("run", "evals/cases.py", "--tag", "smoke", "-v", "--json-output", "out.json", env=env)

    assert done.returncode == 1, done.stderr
    cases = {result["name"]: result for result in json.loads((workspace.folder / "out.json").read_text())["cases"]}
    assert [result["status"] for result in cases.values()] == ["pass", "pass", "fail", "error"]
    assert cases["scored low"]["reason"] == "the scorer gave 0: looked for five"
    assert "the scorer failed: TypeError" in cases["scorer breaks"]["reason"]
    assert (workspace.folder / "seen").read_text() == repr((None, True, "looked for 6", ("factorial",), "COMPLETED"))
    assert "Please." in done.stdout and "3!?" in done.stdout
    streamed = done.stdout.index('→ factorial(n=5)\nResult: {"operation": "factorial", "result": 120}\n')
    assert streamed < done.stdout.index("Tool Calls")


JUDGES = """
    from agno.agent import Agent
    from agno.eval import Case
    from agno.models.anthropic import Claude
    from agno.models.azure import AzureOpenAI
    from agno.models.deepseek import DeepSeek
    from agno.models.openai import OpenAIChat, OpenAILike

    models = {
        "like": OpenAILike(id="qwen", base_url="http://127.0.0.1:9/like", api_key="like-key", temperature=0),
        "deepseek": DeepSeek(id="deepseek-chat"),
        "openai": OpenAIChat(id="gpt-5.2"),
        "text": "openai:ft:gpt-5-mini:acme",
        "default": None,
        "claude": Claude(),
        "azure": AzureOpenAI(id="gpt-5.2"),
    }
    CASES = [Case(name=name, agent=Agent(), input="Hi", criteria="c", judge_model=m) for name, m in models.items()]
"""


def test_a_judge_model_gives_its_id_url_and_key_or_a_clear_error(workspace, monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", "deepseek-key")
    monkeypatch.delenv("OPENAI_BASE_URL")  # Nothing is run here.
    for variable in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "AZURE_OPENAI_ENDPOINT"):
        monkeypatch.delenv(variable, raising=False)
    workspace.write("config/evald.yaml", {"version": 1})
    workspace.write("config/suites/suite.yaml", {"cases": "../../evals/cases.py"})
    workspace.write("evals/cases.py", JUDGES)

    project = workspace.load()

    suite = project.suites["suite"]
    judges = [project.judge_for(suite, case) for case in suite.cases[:5]]
    assert [(judge.model, judge.url, judge.api_key) for judge in judges] == [
        ("qwen", "http://127.0.0.1:9/like", "like-key"),
        ("deepseek-chat", "https://api.deepseek.com", "deepseek-key"),
        ("gpt-5.2", None, None),
        ("ft:gpt-5-mini:acme", None, None),
        ("gpt-5-mini", None, None),
    ]
    for case, name in zip(suite.cases[5:], ["Claude", "AzureOpenAI"], strict=True):
        with pytest.raises(ConfigError, match=f"{name} isn't OpenAI-compatible"):
            project.require_to_run(suite, [case])
