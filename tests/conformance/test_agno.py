"""Agno's objects. Agno drops every finish reason."""

import pytest

from tests.conformance.harness import ABSENT, BLIND, NEVER_PASSES, Route, check_route

ROUTES = [
    Route(
        "an Agno workflow",
        lambda shop: shop.object("on_agno:workflow", concurrency=1),
        cut_off=BLIND,
        refusal=NEVER_PASSES,
    ),
    Route(
        "an Agno agent with MCP tools",
        lambda shop: shop.object("on_agno_mcp:agent", concurrency=1),
        sub_agent=ABSENT,
        cut_off=BLIND,
        refusal=NEVER_PASSES,
    ),
]


@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_each_verdict_agrees_with_the_ledger(route, shop, workspace):
    check_route(route, shop, workspace)
