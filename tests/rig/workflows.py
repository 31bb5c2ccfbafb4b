"""Real Agno workflows of each shape, whose agents talk to the scripted model in model.py."""

from concurrent.futures import ThreadPoolExecutor

from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.exceptions import InputCheckError, OutputCheckError
from agno.guardrails import PromptInjectionGuardrail
from agno.models.openai import OpenAIChat
from agno.team import Team
from agno.tools import tool
from agno.tools.calculator import CalculatorTools
from agno.workflow import Condition, Loop, Parallel, Router, Step, Workflow, WorkflowAgent
from agno.workflow.types import HumanReview


def search_news(query: str) -> str:
    """Search recent headlines."""
    return f"Headline about {query}"


@tool(requires_confirmation=True)
def delete_record(record_id: int) -> str:
    """Delete one record."""
    return f"record {record_id} deleted"


def no_thirteen(run_output):
    if "13" in run_output.content:
        raise OutputCheckError("unlucky")


def repeat_input(step_input):
    return step_input.input


def divide_by_zero(step_input):
    return 1 / 0


def refuse(step_input):
    raise InputCheckError("not today")


def build(model_url):
    """The workflows by id."""

    def model():
        return OpenAIChat(id="scripted-v1", base_url=model_url, api_key="rig-model-key", max_retries=0)

    def agent(id, **keys):
        return Agent(id=id, name=id, model=model(), telemetry=False, **{"tools": [CalculatorTools()], **keys})

    def workflow(id, *steps, **keys):
        return Workflow(id=id, name=id, telemetry=False, **{"steps": list(steps), **keys})

    def step(name, on_error="skip", **keys):
        return Step(name=name, max_retries=0, human_review=HumanReview(on_error=on_error), **keys)

    def guarded():
        return agent("guarded", pre_hooks=[PromptInjectionGuardrail()], post_hooks=[no_thirteen])

    def approver():
        return agent("approver", tools=[delete_record])

    helper = agent("helper")

    async def ask_helper(step_input):
        return await helper.arun(step_input.input)

    def ask_in_a_thread(step_input):
        with ThreadPoolExecutor() as pool:
            return pool.submit(helper.run, step_input.input).result()

    async def ask_a_new_agent(step_input):
        return await agent("new").arun(step_input.input)

    async def do_everything(workflow, execution_input):
        return (await helper.arun(execution_input.input)).content

    searcher = agent("searcher", tools=[search_news])
    team = Team(id="news", model=model(), members=[searcher], store_member_responses=True, telemetry=False)
    strict = step("ask", "fail", agent=guarded())
    workflows = [
        workflow("plain", step("ask", agent=guarded())),
        workflow("strict", strict),
        workflow("routed", Router(name="route", selector=lambda _: [strict], choices=[strict])),
        workflow("team", step("ask", team=team)),
        workflow(
            "shapes",
            Parallel(agent("left"), agent("right"), name="both"),
            Condition(name="never", evaluator=lambda _: False, steps=[agent("unused")]),
        ),
        workflow("loop", Loop(name="twice", steps=[agent("again")], max_iterations=2, forward_iteration_output=False)),
        workflow("nested", step("inner", workflow=workflow("inner", agent("deep")))),
        workflow("forgetful", agent("a"), store_executor_outputs=False),
        workflow("pure", repeat_input, agent("a")),
        workflow("function", ask_helper, repeat_input, agent("last")),
        workflow("thread", ask_in_a_thread),
        workflow("new-agent", ask_a_new_agent),
        workflow("callable", steps=do_everything),
        workflow("skips", step("bug", executor=divide_by_zero), repeat_input),
        workflow("raises", agent("a"), step("bug", "fail", executor=divide_by_zero)),
        workflow("waits-after-error", step("bug", "pause", executor=divide_by_zero)),
        workflow("refuses", step("gate", "fail", executor=refuse)),
        workflow("approval", step("ask", agent=approver())),
        workflow("nested-approval", step("inner", workflow=workflow("inner", approver())), repeat_input),
        workflow("confirms", Step(name="ship", agent=agent("a"), human_review=HumanReview(requires_confirmation=True))),
        workflow("led", agent("a"), agent=WorkflowAgent(model=model()), db=InMemoryDb()),
    ]
    return {each.id: each for each in workflows}
