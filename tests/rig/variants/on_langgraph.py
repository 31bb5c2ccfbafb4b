from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated, TypedDict

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolErrorMiddleware, after_agent
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime, tool
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models.fake_chat_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage, RemoveMessage, ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from variants import tools
from variants.model import KEY, URL

model = ChatOpenAI(model="scripted", base_url=URL, api_key=KEY)


@dataclass
class Customer:
    plan: str


class Order(BaseModel):
    number: int


class Collector(BaseCallbackHandler):
    def __init__(self):
        self.names = []

    def on_tool_start(self, serialized, input_str, **details):
        self.names.append(serialized["name"])


class SyncSaver(InMemorySaver):
    async def aget_tuple(self, config):
        raise NotImplementedError


collector = Collector()
approval = HumanInTheLoopMiddleware({"risky": True})
helper = create_agent(model, [tools.look, tools.risky], name="helper", middleware=[approval])


@tool
async def delegate(request: str) -> str:
    """Delegate."""
    return (await helper.ainvoke({"messages": [("user", request)]}))["messages"][-1].text


@tool
def delegate_in_thread(request: str) -> str:
    """Delegate."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(helper.invoke, {"messages": [("user", request)]}).result()["messages"][-1].text


@tool
def plan(runtime: ToolRuntime[Customer], state: Annotated[dict, InjectedState]) -> str:
    """Tell the plan."""
    return runtime.context.plan


@tool
def users_spans() -> dict:
    """Tell what the user's own handler saw."""
    return {"names": collector.names}


@tool
def transfer_to_billing() -> Command:
    """Hand off."""
    return Command(goto="billing", graph=Command.PARENT)


@after_agent
def keep_the_answer_alone(state, runtime):
    return {"messages": [RemoveMessage(id=message.id) for message in state["messages"][:-1]]}


def _front(**options):
    all_tools = [tools.look, tools.note, tools.fail, tools.hang, tools.risky, plan, users_spans]
    all_tools += [delegate, delegate_in_thread]
    return create_agent(model, all_tools, name="front", context_schema=Customer, middleware=[approval], **options)


def _chain(state, *nodes, **options):
    return StateGraph(state).add_sequence(nodes).add_edge(START, nodes[0].__name__).compile(**options)


agent = _front(checkpointer=InMemorySaver()).with_config(callbacks=[collector])
stateless = _front()
with_sync_saver = _front(checkpointer=SyncSaver())
with_breakpoint = create_agent(model, [tools.risky], checkpointer=InMemorySaver(), interrupt_before=["tools"])
forgetful = create_agent(model, [tools.look], middleware=[keep_the_answer_alone])
forgiving = create_agent(model, [tools.fail], middleware=[ToolErrorMiddleware(lambda error, request: "sorry")])
structured = create_agent(model, [tools.look], response_format=ToolStrategy(Order))
_search = [
    {"type": "reasoning", "reasoning": "Hmm."},
    {"type": "server_tool_call", "id": "1", "name": "web_search", "args": {"query": "shoes"}},
    {"type": "server_tool_result", "tool_call_id": "1", "status": "success"},
    {"type": "text", "text": "Found."},
]
hosted = create_agent(FakeMessagesListChatModel(responses=[AIMessage(_search)]))
uncompiled = StateGraph(MessagesState)
uncompiled.add_node("front", create_agent(model, [transfer_to_billing], name="front", system_prompt="You are front."))
uncompiled.add_node("billing", create_agent(model, [tools.look], name="billing", system_prompt="You are billing."))
team = uncompiled.add_edge(START, "front").compile(name="front")


class Rag(TypedDict):
    question: str
    plan: str
    documents: list[str]
    answer: str


class Drafts(TypedDict):
    topic: str
    outline: list[str]
    sections: list[str]


def retrieve(state):
    return {"documents": [tool(tools.look).invoke({"number": 1})]}


def generate(state):
    return {"answer": f"{state.get('plan')}: {model.invoke(state['question']).text}"}


def draft(state):
    return {"outline": [], "sections": []}


def ask_back(state):
    return {"messages": [AIMessage(f"Order {interrupt('Which order?')} has shipped.")]}


def call_model(state):
    return {"messages": [model.bind_tools([tools.look]).invoke(state["messages"])]}


def run_by_hand(state):
    (call,) = state["messages"][-1].tool_calls
    return {"messages": [ToolMessage(tools.look(**call["args"]), tool_call_id=call["id"]), AIMessage("Done.")]}


def say_nothing(state):
    return {}


rag = _chain(Rag, retrieve, generate)
drafts = _chain(Drafts, draft)
asking = _chain(MessagesState, ask_back, checkpointer=InMemorySaver())
by_hand = _chain(MessagesState, call_model, run_by_hand)
silent = _chain(MessagesState, say_nothing)


@entrypoint()
def functional(text: str) -> str:
    return model.invoke(text).text


async def function(text):
    return await stateless.ainvoke({"messages": [("user", text)]})


_resumable = _front(checkpointer=InMemorySaver())


async def resuming_function(text, session_id):
    approval = Command(resume={"decisions": [{"type": "approve"}]})
    state = approval if text == "Yes." else {"messages": [("user", text)]}
    return await _resumable.ainvoke(state, {"configurable": {"thread_id": session_id}})


async def _ask_helper(request):
    return (await helper.ainvoke({"messages": [("user", request)]}))["messages"][-1].content


with_worker = create_agent(model, [*tools.worker_tools(_ask_helper)])
