"""Agents whose replies show no calls, and whose spans do."""

import pytest

from tests.conformance.harness import ABSENT, NEVER_PASSES, Route, check_route


def traces(shop):
    # A guardrail leaves no span of a model, so that scenario takes all of the wait.
    return {"listen": shop.otlp_address, "wait_seconds": 6}


def service(shop, convention):
    client = {"client_id": "evald", "client_secret": "s3cret", "scope": "batch"}
    return {
        "type": "http",
        "url": f"{shop.services_url}/traced/{convention}",
        "body": {"message": "{{input}}", "session": "{{session_id}}"},
        "extract": {"output": "delta"},
        "auth": {"token_url": f"{shop.services_url}/token", **client},
        "traces": traces(shop),
        "concurrency": 12,
    }


ROUTES = [
    Route(
        "a function with spans",
        lambda shop: shop.object("traced_function:answer", trials_per_process=8, traces=traces(shop)),
        session=ABSENT,
        guardrail=ABSENT,
    ),
    Route(
        "an agent object with spans",
        lambda shop: shop.object("traced_function:agent", traces=traces(shop)),
        guardrail=ABSENT,
    ),
    Route("spans by the GenAI conventions", lambda shop: service(shop, "genai"), guardrail=ABSENT),
    Route("spans by OpenInference", lambda shop: service(shop, "openinference"), guardrail=NEVER_PASSES),
]


@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_each_verdict_agrees_with_the_ledger(route, shop, workspace):
    check_route(route, shop, workspace)
