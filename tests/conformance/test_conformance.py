import pytest

from tests.conformance.harness import ABSENT, BLIND, NEVER_PASSES, SEEN, check_route
from tests.conformance.routes import ROUTES
from tests.support.needs import ROOT

COLUMNS = ("calls", "raised_tool", "sub_agent", "session", "cut_off", "pause", "guardrail", "refusal")
WORDS = {SEEN: "yes", NEVER_PASSES: "error", BLIND: "**blind**", ABSENT: "-"}


@pytest.mark.parametrize("route", ROUTES, ids=str)
def test_each_verdict_agrees_with_the_ledger(route, shop, workspace):
    check_route(route, shop, workspace)


def row_of(route):
    sights = {column: getattr(route, column) for column in COLUMNS}
    if route.calls == NEVER_PASSES:
        sights |= {column: NEVER_PASSES for column in ("raised_tool", "sub_agent") if sights[column] != ABSENT}
    cells = [route.name, *map(WORDS.get, sights.values()), WORDS[SEEN if route.usage else NEVER_PASSES]]
    return f"| {' | '.join(cells)} |"


def test_the_docs_have_the_table():
    assert "\n".join(map(row_of, ROUTES)) in (ROOT / "docs/targets.md").read_text(encoding="utf-8")
