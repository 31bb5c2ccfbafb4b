"""Every way to reach the shop's agent, with no code but its own. The table in docs/targets.md is made from these."""

import re

import yaml

from tests.conformance.harness import ABSENT, BLIND, NEVER_PASSES, Route
from tests.support.needs import ROOT
from tests.support.rig import RIG
from tests.support.shop import PYTHON


def an_object(reference, **keys):
    return lambda shop: shop.object(reference, **keys)


def documented(name):
    """The target of that name in docs/services.md, moved to the shop's address."""

    def target(shop):
        blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/services.md").read_text(encoding="utf-8"), re.DOTALL)
        keys = yaml.safe_load(next(block for block in blocks if block.startswith(f"{name}:")))[name]
        return keys | {"url": keys["url"].replace("http://127.0.0.1:8000", shop.services_url)}

    return target


def with_mcp_tools(shop):
    server = {"command": [str(PYTHON), "-B", "-m", "shop.mcp_server"], "cwd": str(RIG), "env": shop.env}
    return {"type": "openai", "model": "scripted", "url": shop.model_url, "mcp": [server], "concurrency": 2}


def traces(shop):
    # A guardrail leaves no span of a model, so that scenario takes all of the wait.
    return {"listen": shop.otlp_address, "wait_seconds": 10}


def traced_object(reference, **keys):
    return lambda shop: shop.object(reference, traces=traces(shop), **keys)


def traced_service(convention):
    client = {"client_id": "evald", "client_secret": "s3cret", "scope": "batch"}
    return lambda shop: {
        "type": "http",
        "url": f"{shop.services_url}/traced/{convention}",
        "body": {"message": "{{input}}", "session": "{{session_id}}"},
        "extract": {"output": "delta"},
        "auth": {"token_url": f"{shop.services_url}/token", **client},
        "traces": traces(shop),
        "concurrency": 12,
    }


TEXT_ALONE = {"calls": NEVER_PASSES, "usage": False}
ONE_PLAIN_AGENT = {"sub_agent": ABSENT, "pause": ABSENT, "guardrail": ABSENT}
NO_FINISH_REASON = {"cut_off": BLIND, "refusal": NEVER_PASSES}
A_FUNCTION = {"session": ABSENT, "guardrail": ABSENT}

ROUTES = [
    Route("OpenAI Agents SDK", an_object("on_openai_agents:agent"), cut_off=BLIND),
    Route("pydantic-ai", an_object("on_pydantic_ai:agent"), guardrail=ABSENT),
    Route("LangGraph", an_object("on_langgraph:graph")),
    Route("LangGraph, no checkpointer", an_object("on_langgraph:stateless_graph")),
    Route("Google ADK", an_object("on_adk:agent"), guardrail=ABSENT),
    Route("Agno workflow", an_object("on_agno:workflow", concurrency=1), **NO_FINISH_REASON),
    Route("Agno agent with MCP", an_object("on_agno_mcp:agent", concurrency=1), sub_agent=ABSENT, **NO_FINISH_REASON),
    Route(
        "function that returns text",
        an_object("traced_function:answer", trials_per_process=8),
        cut_off=BLIND,
        pause=BLIND,
        **TEXT_ALONE,
        **A_FUNCTION,
    ),
    Route("model with MCP tools", with_mcp_tools, **ONE_PLAIN_AGENT),
    Route("AG-UI", documented("copilot"), sub_agent=BLIND, cut_off=BLIND, guardrail=ABSENT, usage=False),
    Route("Vercel AI SDK", documented("chatbot"), sub_agent=BLIND, guardrail=ABSENT, usage=False),
    Route("A2A", documented("peer"), **NO_FINISH_REASON, **TEXT_ALONE),
    Route("Chat Completions stream", documented("gateway"), **TEXT_ALONE, **ONE_PLAIN_AGENT),
    Route("JSON by `extract`", documented("answers"), **NO_FINISH_REASON, **TEXT_ALONE, **ONE_PLAIN_AGENT),
    Route("function with `traces`", traced_object("traced_function:answer", trials_per_process=8), **A_FUNCTION),
    Route("pydantic-ai with `traces`", traced_object("traced_function:agent"), guardrail=ABSENT),
    Route("service with GenAI spans", traced_service("genai"), guardrail=ABSENT),
    Route("service with OpenInference spans", traced_service("openinference"), guardrail=NEVER_PASSES),
]
