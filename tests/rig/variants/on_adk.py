import sys

from google.adk.agents import Agent, SequentialAgent
from google.adk.apps import App
from google.adk.models import BaseLlm, LlmResponse
from google.adk.models.lite_llm import LiteLlm
from google.adk.plugins import BasePlugin
from google.adk.runners import InMemoryRunner
from google.adk.tools import AgentTool, FunctionTool, LongRunningFunctionTool, ToolContext
from google.adk.tools.mcp_tool import McpToolset, StdioConnectionParams
from google.adk.workflow import Workflow
from google.genai import types
from mcp import StdioServerParameters
from pydantic import BaseModel

from variants import tools
from variants.model import KEY, URL

model = LiteLlm("openai/scripted", api_base=URL, api_key=KEY)


class Order(BaseModel):
    number: int


class Collector(BasePlugin):
    def __init__(self):
        super().__init__("collector")
        self.names = []

    async def before_tool_callback(self, *, tool, tool_args, tool_context):
        self.names.append(tool.name)
        return {"result": "Not allowed."} if tool_args.get("number") == 14 else None


class SearchingModel(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        parts = [types.Part(text="Hmm.", thought=True), types.Part(text="Found.")]
        grounding = types.GroundingMetadata(web_search_queries=["shoes"])
        yield LlmResponse(content=types.Content(role="model", parts=parts), grounding_metadata=grounding)


collector = Collector()


def never_thirteen(tool, args, tool_context):
    return {"result": "Not allowed."} if args.get("number") == 13 else None


def plan(tool_context: ToolContext) -> str:
    return tool_context.state["plan"]


def users_spans() -> dict:
    return {"names": list(collector.names)}


def ask_manager() -> None:
    """Its result comes later."""


async def _events(runner, text):
    session = await runner.session_service.create_session(app_name=runner.app_name, user_id="someone")
    message = types.Content(role="user", parts=[types.Part(text=text)])
    return [event async for event in runner.run_async(user_id="someone", session_id=session.id, new_message=message)]


async def delegate_unseen(request: str) -> str:
    return (await _events(InMemoryRunner(helper), request))[-1].content.parts[0].text


def _looking(name, **options):
    return Agent(name=name, instruction=f"You are {name}.", model=model, tools=[tools.look], **options)


helper = _looking("delegate")
front = Agent(
    name="front",
    instruction="You are front.",
    model=model,
    sub_agents=[_looking("billing")],
    before_tool_callback=never_thirteen,
    tools=[
        *(tools.look, tools.note, tools.fail, tools.hang, plan, users_spans, delegate_unseen),
        FunctionTool(tools.risky, require_confirmation=True),
        LongRunningFunctionTool(ask_manager),
        AgentTool(helper),
        AgentTool(_looking("delegate_untraced"), include_plugins=False),
    ],
)
agent = App(name="variants", root_agent=front, plugins=[collector])
forgiving = Agent(name="front", model=model, tools=[tools.fail], on_tool_error_callback=lambda **details: {"ok": 1})
structured = _looking("front", output_schema=Order)
hosted = Agent(name="front", model=SearchingModel(model="searching"))
sequence = SequentialAgent(name="sequence", sub_agents=[_looking("first"), _looking("second")])
workflow = Workflow(name="workflow", edges=[("START", _looking("first"))])
_server = StdioServerParameters(command=sys.executable, args=["-m", "variants.mcp_server"])
_toolset = McpToolset(connection_params=StdioConnectionParams(server_params=_server, timeout=60))
with_mcp = Agent(name="front", model=model, tools=[_toolset])
runner = InMemoryRunner(app=agent)


async def function(text):
    return await _events(runner, text)


async def unwatched(text):
    return await _events(InMemoryRunner(front), text)
