import pytest

from tests.conformance.harness import ABSENT, BLIND, Route, check_route

ROUTES = [
    Route("pydantic-ai", lambda shop: shop.object("on_pydantic_ai:agent"), guardrail=ABSENT),
    Route("Agents SDK", lambda shop: shop.object("on_openai_agents:agent"), cut_off=BLIND),
    Route("LangGraph", lambda shop: shop.object("on_langgraph:graph")),
    Route("LangGraph, no checkpointer", lambda shop: shop.object("on_langgraph:stateless_graph")),
    Route("ADK", lambda shop: shop.object("on_adk:agent"), guardrail=ABSENT),
]


@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_each_verdict_agrees_with_the_ledger(route, shop, workspace):
    check_route(route, shop, workspace)
