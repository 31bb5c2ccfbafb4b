import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor

import agents
from agents import Agent, RunConfig, RunContextWrapper, Runner, function_tool
from agents.mcp import MCPServerStdio
from agents.tracing.processors import default_processor
from openai import AsyncOpenAI
from openai.types import responses
from pydantic import BaseModel

from variants import tools
from variants.model import KEY, URL


def new_model():
    return agents.OpenAIChatCompletionsModel("scripted", AsyncOpenAI(base_url=URL, api_key=KEY))


class Collector(agents.TracingProcessor):
    def __init__(self):
        self.names = []

    def on_span_end(self, span):
        self.names.append(getattr(span.span_data, "name", None))

    on_trace_start = on_trace_end = on_span_start = shutdown = force_flush = lambda *details: None


class Order(BaseModel):
    number: int


model = new_model()
collector = Collector()
# Whatever the SDK's own uploader is given shows in the collector, and goes nowhere.
default_processor().on_span_end = default_processor().on_trace_start = lambda item: collector.names.append("UPLOAD")
agents.add_trace_processor(collector)
agents.set_tracing_disabled(False)


@agents.tool_input_guardrail
def never(data):
    return agents.ToolGuardrailFunctionOutput.reject_content("Not allowed.")


@agents.output_guardrail
def no_secrets(context, agent, output):
    return agents.GuardrailFunctionOutput(None, tripwire_triggered="The secret" in output)


@function_tool
def plan(context: RunContextWrapper) -> str:
    return context.context.plan


@function_tool
def users_spans() -> dict:
    names = list(collector.names)
    collector.names.clear()
    return {"names": names}


@function_tool
def delegate_in_thread(request: str) -> str:
    made_now = Agent(name="helper", model=new_model(), tools=[look])
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, Runner.run(made_now, request)).result().final_output


look = function_tool(tools.look)
common = [
    look,
    function_tool(tools.note),
    function_tool(tools.hang),
    function_tool(tools.fail, failure_error_function=None),
    function_tool(tools.fail, name_override="fail_softly", failure_error_function=lambda context, error: "sorry"),
    function_tool(tools.hang, name_override="slow", timeout=0.01, timeout_error_function=lambda *details: "sorry"),
    function_tool(tools.look, name_override="guarded", tool_input_guardrails=[never]),
    function_tool(tools.risky, needs_approval=True),
]
helper = Agent(name="helper", model=model, tools=common)
billing = Agent(name="billing", instructions="You are billing.", model=model, tools=[look])
agent = Agent(
    name="front",
    model=model,
    handoffs=[billing],
    output_guardrails=[no_secrets],
    tools=[
        *common,
        plan,
        users_spans,
        delegate_in_thread,
        helper.as_tool("delegate", "Delegate."),
        helper.as_tool("delegate_untraced", "Delegate.", run_config=RunConfig(tracing_disabled=True)),
    ],
)
structured = Agent(name="front", model=model, output_type=Order, tools=[look])
server = MCPServerStdio(
    {"command": sys.executable, "args": ["-m", "variants.mcp_server"]}, client_session_timeout_seconds=60
)
with_mcp = Agent(name="front", model=model, mcp_servers=[server])


class SearchingModel(agents.Model):
    async def get_response(self, *arguments, **options):
        action = {"type": "search", "query": "shoes"}
        text = {"type": "output_text", "text": "Found.", "annotations": []}
        output = [
            responses.ResponseReasoningItem(
                id="0", type="reasoning", summary=[{"type": "summary_text", "text": "Hmm."}]
            ),
            responses.ResponseFunctionWebSearch(id="1", type="web_search_call", status="completed", action=action),
            responses.ResponseOutputMessage(
                id="2", type="message", role="assistant", status="completed", content=[text]
            ),
        ]
        return agents.ModelResponse(output, agents.Usage(requests=1, input_tokens=5, output_tokens=1), None)

    def stream_response(self, *arguments, **options):
        raise NotImplementedError


hosted = Agent(name="front", model=SearchingModel())


async def function(text):
    return await Runner.run(agent, text, run_config=RunConfig(workflow_name="mine"))


async def function_without_tracing(text):
    return await Runner.run(agent, text, run_config=RunConfig(tracing_disabled=True))


async def _ask_helper(request):
    return (await Runner.run(helper, request)).final_output


with_worker = Agent(name="front", model=model, tools=[function_tool(each) for each in tools.worker_tools(_ask_helper)])
