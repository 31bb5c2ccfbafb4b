import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from fastmcp.client.transports import StdioTransport
from openai import AsyncOpenAI
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic import BaseModel
from pydantic_ai import Agent, DeferredToolRequests, RunContext, Tool, ToolOutput, messages
from pydantic_ai.capabilities import Hooks, Instrumentation
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from variants import tools
from variants.model import KEY, URL

model = OpenAIChatModel("scripted", provider=OpenAIProvider(openai_client=AsyncOpenAI(base_url=URL, api_key=KEY)))
spans = InMemorySpanExporter()
provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(spans))


def instrument() -> None:
    Agent.instrument_all(InstrumentationSettings(tracer_provider=provider, include_content=False))


instrument()


@dataclass
class Customer:
    plan: str


class Order(BaseModel):
    number: int


helper = Agent(model, name="helper", tools=[tools.look])
untraced = Agent(model, name="untraced", tools=[tools.look])
untraced.instrument = False


async def delegate(request: str) -> str:
    return (await helper.run(request)).output


async def delegate_untraced(request: str) -> str:
    return (await untraced.run(request)).output


async def delegate_unseen(context: RunContext[Customer], request: str) -> str:
    made_now = Agent(model, tools=[tools.look])
    made_now.instrument = False
    return (await made_now.run(request, usage=context.usage)).output


def delegate_in_thread(request: str) -> str:
    own_model = OpenAIChatModel("scripted", provider=OpenAIProvider(base_url=URL, api_key=KEY))
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(Agent(own_model, tools=[tools.look]).run_sync, request).result().output


def plan(context: RunContext[Customer]) -> str:
    return context.deps.plan


def users_spans() -> dict:
    finished = spans.get_finished_spans()
    spans.clear()
    return {"names": [span.name for span in finished], "has_content": any("saw" in span.to_json() for span in finished)}


common = [tools.look, tools.note, tools.fail, tools.hang, Tool(tools.risky, requires_approval=True)]
agent = Agent(
    model,
    name="front",
    deps_type=Customer,
    output_type=[str, DeferredToolRequests],
    tools=[*common, instrument, plan, users_spans, delegate, delegate_untraced, delegate_unseen, delegate_in_thread],
)
hooks = Hooks(tool_execute_error=lambda context, **details: "sorry")
forgiving = Agent(model, tools=[tools.fail], capabilities=[hooks, Instrumentation()])
structured = Agent(model, output_type=Order, tools=[tools.look])
with_mcp = Agent(model, toolsets=[MCPToolset(StdioTransport(sys.executable, ["-m", "variants.mcp_server"]))])


def _searching(history, info):
    call = messages.NativeToolCallPart("web_search", {"query": "shoes"}, "1")
    result = messages.NativeToolReturnPart("web_search", "shoes", "1")
    return messages.ModelResponse([messages.ThinkingPart("Hmm."), call, result, messages.TextPart("Found.")])


hosted = Agent(FunctionModel(_searching))


async def function(text):
    return await agent.run(text)


async def unwatched(text):
    with ThreadPoolExecutor(1) as pool:
        own_model = OpenAIChatModel("scripted", provider=OpenAIProvider(base_url=URL, api_key=KEY))
        return pool.submit(Agent(own_model, tools=[tools.look]).run_sync, text).result()


def _refusing(context, **details):
    raise ToolFailed("sorry")


_careful = Agent(model, name="careful", tools=[tools.fail], capabilities=[Hooks(tool_execute_error=_refusing)])
handing_over = Agent(model, output_type=[ToolOutput(delegate, name="hand_over")])


@handing_over.tool_plain
async def delegate_carefully(request: str) -> str:
    return (await _careful.run(request)).output


async def streamed(text):
    async with agent.run_stream(text) as result:
        await result.get_output()
    return result


with_worker = Agent(model, tools=[*tools.worker_tools(delegate)])
