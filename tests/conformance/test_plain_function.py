"""A file here has the `ROUTES` of one kind of target, and runs each through `check_route`."""

import pytest

from tests.conformance.harness import ABSENT, BLIND, NEVER_PASSES, Route, check_route

ROUTES = [
    Route(
        "a function that returns text",
        lambda shop: shop.object("traced_function:answer", trials_per_process=8),
        calls=NEVER_PASSES,
        session=ABSENT,
        cut_off=BLIND,
        pause=BLIND,
        guardrail=ABSENT,
        refusal=NEVER_PASSES,
        usage=False,
    )
]


@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_each_verdict_agrees_with_the_ledger(route, shop, workspace):
    check_route(route, shop, workspace)
