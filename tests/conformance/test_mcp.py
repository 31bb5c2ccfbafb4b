import pytest

from tests.conformance.harness import ABSENT, Route, check_route
from tests.support.rig import RIG
from tests.support.shop import PYTHON


def with_the_shops_server(shop):
    server = {"command": [str(PYTHON), "-B", "-m", "shop.mcp_server"], "cwd": str(RIG), "env": shop.env}
    return {"type": "openai", "model": "scripted", "url": shop.model_url, "mcp": [server], "concurrency": 2}


ROUTES = [Route("a model with MCP tools", with_the_shops_server, sub_agent=ABSENT, pause=ABSENT, guardrail=ABSENT)]


@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_each_verdict_agrees_with_the_ledger(route, shop, workspace):
    check_route(route, shop, workspace)
