import pytest

from tests.conformance.harness import ABSENT, Route, check_route

ROUTES = [
    Route("pydantic-ai", lambda shop: shop.object("on_pydantic_ai:agent"), guardrail=ABSENT),
]


@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_each_verdict_agrees_with_the_ledger(route, shop, workspace):
    check_route(route, shop, workspace)
