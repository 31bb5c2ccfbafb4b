import asyncio
import json
import threading

import pytest
from pydantic import BaseModel

from evald import AccuracyEval, AgentAsJudgeEval, NoVerdict, ToolCall, Transcript
from tests.support.servers import completion

YES, NO = {"reason": "fine", "passed": True}, {"reason": "rude", "passed": False}
QUIET = {"print_results": False, "print_summary": False}


def score(value):
    return {"reason": f"worth {value}", "score": value}


def prompt_of(server):
    return "\n".join(message["content"] for message in server.requests[-1].json["messages"])


def test_accuracy_sums_up_its_iterations(rig, new_judge, capsys):
    model, server = new_judge(score(10), score(8), score(6))

    result = AccuracyEval(
        name="Calculator",
        model=model,
        agent=rig["calculator"],
        input=lambda: "What is 10!?",
        expected_output=lambda: "3628800",
        additional_guidelines=["Show the steps.", "Be kind."],
        additional_context="It is homework.",
        num_iterations=3,
    ).run(print_results=True)

    assert (result.avg_score, result.min_score, result.max_score, result.std_dev_score) == (8, 6, 10, 2)
    assert "3628800" in result.results[0].output and result.results[0].reason == "worth 10"
    assert all(text in prompt_of(server) for text in ("Show the steps.", "Be kind.", "It is homework.", "factorial("))
    assert "8.00" in capsys.readouterr().out
    with pytest.raises(AssertionError, match="AccuracyEval failed: 6 of 10: worth 6"):
        result.assert_passed()


def test_every_form_of_accuracy_works_inside_an_event_loop(rig, judge_model):
    evaluation = AccuracyEval("Any news?", 'Mentions "small models"', team=rig["news-team"], model=judge_model)

    async def script():
        return [
            evaluation.run(**QUIET),
            await evaluation.arun(**QUIET),
            evaluation.run_with_output(output="small models", **QUIET),
            await evaluation.arun_with_output(output="nothing", **QUIET),
        ]

    assert [result.avg_score for result in asyncio.run(script())] == [9, 9, 9, 2]


def test_a_sync_call_leaves_the_threads_event_loop_as_it_was(new_judge):
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    try:
        AgentAsJudgeEval("Polite.", model=new_judge(YES)[0]).run(input="hi", output="hello")
        assert asyncio.get_event_loop() is loop
    finally:
        asyncio.set_event_loop(None)
        loop.close()


def test_one_ungraded_iteration_leaves_no_average_to_pass_on(new_judge):
    model, _ = new_judge(score(10), "I would rather not say.")

    result = AccuracyEval("2+2?", "4", lambda _: "4", model=model, num_iterations=2).run(**QUIET)

    assert [each.passed for each in result.results] == [True, None]
    assert (result.avg_score, result.passed, result.pass_rate) == (None, False, 50)
    with pytest.raises(NoVerdict, match="isn't JSON"):
        result.assert_passed()


def test_an_agents_error_is_not_given_to_the_judge_as_its_answer(rig, new_judge):
    model, server = new_judge(score(10))

    for agent, reason in ((rig["calculator"], "ended with an error"), (lambda _: 1 / 0, "raised ZeroDivisionError")):
        (error,) = AccuracyEval("provider error 500", "4", agent, model=model).run(**QUIET).errors
        assert reason in error
    assert not server.requests


def test_the_default_judge_is_openai_and_without_a_key_gives_no_verdict(new_server, monkeypatch):
    server, evaluation = new_server(completion(YES)), AgentAsJudgeEval("Polite.")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)

    assert "OPENAI_API_KEY" in evaluation.run(input="hi", output="hello").errors[0]
    monkeypatch.setenv("OPENAI_API_KEY", "sk-from-the-environment")
    assert evaluation.run(input="hi", output="hello").passed
    (request,) = server.requests
    assert (request.json["model"], request.headers["authorization"]) == ("gpt-5-mini", "Bearer sk-from-the-environment")


def test_a_batch_calls_on_fail_for_wrong_answers_alone(new_judge, tmp_path):
    failed, cases = [], [{"input": "hi", "output": text} for text in ("hello", "go away", "hm")]
    evaluation = AgentAsJudgeEval(
        criteria="Polite.",
        model=new_judge(YES, NO, "?")[0],
        on_fail=lambda each: failed.append((each.output, each.reason, threading.current_thread())),
        file_path_to_save_results=tmp_path / "saved.json",
    )

    result = evaluation.run(cases=cases)

    assert [each.passed for each in result.results] == [True, False, None]
    assert failed == [("go away", "rude", threading.current_thread())]
    assert json.loads((tmp_path / "saved.json").read_text())["results"][1]["criteria"] == "Polite."


def test_an_async_on_fail_is_awaited_by_both_forms(new_judge):
    scores = []

    async def on_fail(evaluation):
        scores.append(evaluation.score)

    evaluation = AgentAsJudgeEval("Clear.", "numeric", 8, on_fail, model=new_judge(score(7), score(8), score(5))[0])
    evaluation.run(input="a", output="b")
    for _ in range(2):
        asyncio.run(evaluation.arun(input="a", output="b"))

    assert scores == [7, 5]


def test_an_evaluator_agent_lends_its_model_and_instructions(new_server):
    from agno.agent import Agent
    from agno.models.openai import OpenAIChat

    server = new_server(completion(YES))
    strict = Agent(model=OpenAIChat(id="own", base_url=server.url, api_key="own-key"), instructions=["Be harsh."])
    evaluation = AgentAsJudgeEval("Grounded.", evaluator_agent=strict)

    assert evaluation.run(input="?", output=Transcript("yes", [ToolCall("fetch", result="the page")])).passed
    assert server.requests[0].json["model"] == "own"
    assert "Be harsh." in prompt_of(server) and "the page" in prompt_of(server)
    strict.tools = [print]
    with pytest.raises(ValueError, match="`evaluator_agent` has tools"):
        evaluation.run(input="?", output="yes")


def test_it_serves_as_a_post_hook_of_sync_and_async_runs(rig, judge_model):
    failed = []

    def hooked(agent):
        evaluation = AgentAsJudgeEval('Mentions "five"', model=judge_model, on_fail=failed.append)
        agent.post_hooks = [evaluation]
        return agent

    hooked(rig["calculator"]).run("What is 2+2?")
    asyncio.run(hooked(rig["limited"]).arun("What is 3+3?"))

    assert [(each.input, each.reason) for each in failed] == [(f"What is {n}+{n}?", "absent: five") for n in (2, 3)]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (lambda: AgentAsJudgeEval(), "`criteria` is empty"),
        (lambda: AgentAsJudgeEval("x", "stars"), '`scoring_strategy` can\'t be "stars"'),
        (lambda: AgentAsJudgeEval("x", "numeric", 11), "`threshold` should be less than or equal to 10"),
        (lambda: AgentAsJudgeEval("x").run(), "either `input` and `output`, or `cases`"),
        (lambda: AgentAsJudgeEval("x").run(output="b"), "needs the `input`"),
        (lambda: AgentAsJudgeEval("x").run(cases=[]), "`cases` is empty"),
        (lambda: AgentAsJudgeEval("x").run(cases=[{"input": "a"}]), "an `output` for each case"),
        (lambda: AgentAsJudgeEval("x", model="anthropic:claude").run(input="a", output="b"), "OpenAI-compatible"),
        (lambda: AccuracyEval("a", "b").run(), "needs one of `agent` and `team`"),
        (lambda: AccuracyEval("a", "b", str, num_iterations=0).run(), "`num_iterations`"),
        (lambda: AccuracyEval("a", "", str).run(), "`expected_output` is empty"),
    ],
)
def test_a_bad_argument_is_named(script, message, monkeypatch):
    for variable in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.delenv(variable, raising=False)
    with pytest.raises(ValueError, match=message):
        script()


class City(BaseModel):
    name: str


@pytest.mark.parametrize(
    ("output", "shown"),
    [
        (City(name="Paris"), '{"name": "Paris"}'),
        ({"name": "Paris"}, '{"name": "Paris"}'),
        (["Berlin", "Paris"], '["Berlin", "Paris"]'),
    ],
)
def test_structured_output_is_judged_whole_as_json(new_judge, output, shown):
    model, server = new_judge(YES)

    AgentAsJudgeEval(criteria="Names a city.", model=model).run(input="Where?", output=output).assert_passed()

    assert shown in prompt_of(server)


def test_a_model_that_agno_knows_to_lack_json_schema_is_asked_in_json_mode(new_server):
    from agno.models.deepseek import DeepSeek

    server = new_server(completion(YES))

    AgentAsJudgeEval(criteria="Polite.", model=DeepSeek(base_url=server.url, api_key="k")).run(input="Hi", output="Hi")

    assert server.requests[0].json["response_format"] == {"type": "json_object"}


def test_a_model_with_a_client_of_its_own_is_asked_at_that_clients_server(new_server, monkeypatch):
    from agno.models.openai import OpenAIChat
    from openai import OpenAI

    own, default = new_server(completion(YES)), new_server(completion(YES))
    monkeypatch.setenv("OPENAI_BASE_URL", default.url)
    model = OpenAIChat(id="judge", client=OpenAI(base_url=own.url, api_key="its-own-key"))

    AgentAsJudgeEval(criteria="Polite.", model=model).run(input="Hi", output="Hi").assert_passed()

    assert (own.requests[0].headers["authorization"], default.requests) == ("Bearer its-own-key", [])
