"""Agents whose replies show no calls, and whose spans do."""

import pytest

from tests.conformance.harness import ABSENT, Route, check_route


def traces(shop):
    return {"listen": shop.otlp_address}


ROUTES = [
    Route(
        "a function with spans",
        lambda shop: shop.object("traced_function:answer", trials_per_process=8, traces=traces(shop)),
        session=ABSENT,
        guardrail=ABSENT,
    )
]


@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_each_verdict_agrees_with_the_ledger(route, shop, workspace):
    check_route(route, shop, workspace)
