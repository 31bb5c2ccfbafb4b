"""A real Agno AgentOS whose agents talk to the scripted model in model.py."""

import argparse
import os
import tempfile

os.environ.setdefault("AGNO_TELEMETRY", "false")

from agno.agent import Agent
from agno.models.openai import OpenAIChat
from agno.team import Team
from agno.tools import tool
from agno.tools.calculator import CalculatorTools


def fetch_report(source: str) -> str:
    """Fetch the sales report from the named source."""
    if source == "primary":
        raise RuntimeError("primary store is offline")
    return "sales up 4 percent"


def search_news(query: str) -> str:
    """Search recent headlines."""
    if query == "broken":
        raise RuntimeError("news index is offline")
    return f"Headline about {query}: small models keep improving"


@tool(requires_confirmation=True)
def delete_record(record_id: int) -> str:
    """Delete one record."""
    return f"record {record_id} deleted"


def make_model(model_url, model_id="scripted-v1"):
    # With client retries off, one scripted failure is one failed run.
    return OpenAIChat(id=model_id, base_url=model_url, api_key="unused", max_retries=0)


def build(model_url, model_id="scripted-v1", db=None):
    """Return (agents, teams), each a dict keyed by id."""

    def common(id):
        return {"id": id, "name": id, "model": make_model(model_url, model_id), "db": db, "telemetry": False}

    def news_team():
        return Team(**common("news-team"), members=[Agent(**common("news-searcher"), tools=[search_news])])

    agents = [
        Agent(**common("calculator"), tools=[CalculatorTools()]),
        Agent(**common("reporter"), tools=[fetch_report]),
        Agent(**common("limited"), tools=[CalculatorTools()], tool_call_limit=1),
        Agent(**common("approver"), tools=[delete_record]),
        Agent(**common("historian"), tools=[CalculatorTools()], add_history_to_context=db is not None),
    ]
    teams = [
        news_team(),
        Team(**common("newsroom"), members=[news_team()]),
        Team(**common("records-team"), members=[Agent(**common("records-clerk"), tools=[delete_record])]),
    ]
    return {a.id: a for a in agents}, {t.id: t for t in teams}


def hosted_graphs(model_url):
    """LangGraph agents behind Agno's adapter."""
    from agno.agents.langgraph import LangGraphAgent
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    tools = [fetch_report, search_news]
    model = ChatOpenAI(model="scripted-v1", base_url=model_url, api_key="unused", max_retries=0).bind_tools(tools)
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode(tools, handle_tool_errors=True))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    canned = StateGraph(MessagesState).add_node("reply", lambda _: {"messages": [("ai", "We are closed.")]})
    canned.add_edge(START, "reply")
    return [LangGraphAgent(id="graph", graph=graph.compile()), LangGraphAgent(id="canned", graph=canned.compile())]


def main():
    import uvicorn
    from agno.db.sqlite import SqliteDb
    from agno.os import AgentOS
    from agno.os.config import AuthorizationConfig
    from agno.os.settings import AgnoAPISettings
    from workflows import build as build_workflows

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--model-url", required=True, help="base URL of model.py, ending in /v1")
    parser.add_argument("--model-id", default="scripted-v1", help="scripted-v2 stops calling tools")
    parser.add_argument("--db", help="SQLite file (default: a temporary one)")
    parser.add_argument("--key", help="require this bearer token")
    parser.add_argument("--jwt-key", help="require a JWT that this key signed, and add workflows and LangGraph agents")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        db = SqliteDb(id="rig-db", db_file=args.db or f"{scratch}/rig.db")
        agents, teams = build(args.model_url, args.model_id, db)
        more = {"agents": list(agents.values())}
        if args.jwt_key:
            more["agents"] += hosted_graphs(args.model_url)
            more["workflows"] = list(build_workflows(args.model_url).values())
            more["authorization"] = True
            more["authorization_config"] = AuthorizationConfig(verification_keys=[args.jwt_key], algorithm="HS256")
        server = AgentOS(
            id="rig",
            **more,
            teams=list(teams.values()),
            settings=AgnoAPISettings(os_security_key=args.key),
            telemetry=False,
        )
        uvicorn.run(server.get_app(), host="127.0.0.1", port=args.port, log_level="warning")


if __name__ == "__main__":
    main()
