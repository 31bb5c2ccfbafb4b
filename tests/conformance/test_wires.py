"""The shop's HTTP routes, each with its snippet from docs/services.md."""

import re

import pytest
import yaml

from tests.conformance.harness import ABSENT, BLIND, NEVER_PASSES, Route, check_route
from tests.support.needs import ROOT


def documented(name):
    """The target of that name in the docs, moved to the shop's address."""

    def target(shop):
        blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/services.md").read_text(encoding="utf-8"), re.DOTALL)
        keys = yaml.safe_load(next(block for block in blocks if block.startswith(f"{name}:")))[name]
        return keys | {"url": keys["url"].replace("http://127.0.0.1:8000", shop.services_url)}

    return target


TEXT_ALONE = {"calls": NEVER_PASSES, "usage": False}
ONE_PLAIN_AGENT = {"sub_agent": ABSENT, "pause": ABSENT, "guardrail": ABSENT}

ROUTES = [
    Route("AG-UI", documented("copilot"), sub_agent=BLIND, cut_off=BLIND, guardrail=ABSENT, usage=False),
    Route("the AI SDK's stream", documented("chatbot"), sub_agent=BLIND, guardrail=ABSENT, usage=False),
    Route("A2A", documented("peer"), cut_off=BLIND, refusal=NEVER_PASSES, **TEXT_ALONE),
    Route("Chat Completions chunks", documented("gateway"), **TEXT_ALONE, **ONE_PLAIN_AGENT),
    Route(
        "JSON by extract", documented("answers"), cut_off=BLIND, refusal=NEVER_PASSES, **TEXT_ALONE, **ONE_PLAIN_AGENT
    ),
]


@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_each_verdict_agrees_with_the_ledger(route, shop, workspace):
    check_route(route, shop, workspace)
