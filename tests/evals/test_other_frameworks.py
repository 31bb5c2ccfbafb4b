"""The Python API on a LangGraph graph, which stands for all the frameworks that evald watches."""

import pytest
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from evald import AccuracyEval, AgentAsJudgeEval, Case, ReliabilityEval, run_cases
from evald.errors import EvaldError
from evald.evals.blocking import blocking_on_kept_loop

QUESTION = {"messages": [("user", "What is 10!?")]}


@tool
def factorial(n: int) -> str:
    """n!"""
    return "3628800"


@tool
def delete_record(record_id: int) -> str:
    """Delete a record."""
    raise RuntimeError("the table is locked")


@pytest.fixture
def graph(model_url):
    model = ChatOpenAI(model="scripted", base_url=model_url, api_key="unused", max_retries=0)

    async def agent(state):
        return {"messages": [await model.bind_tools([factorial, delete_record]).ainvoke(state["messages"])]}

    builder = StateGraph(MessagesState).add_node(agent).add_node(ToolNode([factorial, delete_record]))
    builder.add_edge(START, "agent").add_conditional_edges("agent", tools_condition).add_edge("tools", "agent")
    return builder.compile(name="calculator")


def test_cases_get_their_verdicts_and_the_frameworks_own_result(graph):
    cases = [
        Case("right", "What is 10!?", graph, expected_tool_calls=["factorial"]),
        Case("wrong", "Hello.", graph, expected_tool_calls=["factorial"]),
        Case("raises", "Delete record 7", graph, expected_tool_calls=["delete_record"]),
    ]

    right, wrong, raises = run_cases(cases).results

    assert [right.status, wrong.status, raises.status] == ["pass", "fail", "error"]
    assert "the table is locked" in raises.reason
    assert (right.agent_id, right.tools_called) == ("calculator", ("factorial",))
    assert "3628800" in right.response["messages"][-1].text


def test_a_case_refuses_what_only_agno_takes(graph):
    with pytest.raises(EvaldError, match="only Agno's agents take"):
        Case("filtered", "Hello.", graph, criteria="Greets.", knowledge_filters={"team": "a"})


def test_each_iteration_can_use_the_connections_of_the_one_before(graph, judge_model):
    keys = {"input": "What is 10!?", "expected_output": "3628800", "num_iterations": 3}

    result = AccuracyEval(agent=graph, model=judge_model, **keys).run(print_summary=False, print_results=False)

    assert [each.passed for each in result.results] == [True] * 3


def test_a_state_is_a_run_and_not_a_structured_output(graph, judge_model):
    state = blocking_on_kept_loop(graph.ainvoke(QUESTION))

    reliability = ReliabilityEval(agent_response=state, expected_tool_calls=["factorial"]).run()
    (judged,) = AgentAsJudgeEval('Mentions "3628800"', model=judge_model).run(output=state).results

    assert reliability.passed
    assert (judged.input, judged.output, judged.passed) == ("What is 10!?", state["messages"][-1].text, True)


def test_evald_run_takes_a_file_with_such_cases(workspace):
    code = """
        from langchain_core.tools import tool
        from langgraph.func import entrypoint
        from evald import Case

        @tool
        def echo(text: str) -> str:
            "Say it again."
            return text

        @entrypoint()
        def graph(text):
            return echo.invoke({"text": text})

        CASES = (Case("echo", "Hello.", graph, expected_tool_calls=["echo"]),)
    """

    status, report = workspace.report(workspace.write("cases.py", code))

    assert (status, report["cases"][0]["output"]) == (0, "Hello.")
