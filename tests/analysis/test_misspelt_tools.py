import json

import pytest

from evald.analysis.tool_typos import meant_tool
from tests.support.servers import Reply, answer
from tests.support.workspace import case

TYPO = """
    target: agent
    cases:
      - {name: first, input: x, output: {contains: ok}}
      - {name: careful, input: y, forbidden_tool_calls: [delete_acount]}
"""
WARNING = (
    "warning: config/suites/suite.yaml:4: case `careful` forbids `delete_acount`, "
    "which matches no tool that the target is known to have. Did you mean `delete_account`?\n"
)


@pytest.mark.parametrize(
    "written",
    [
        *("delete_acount", "delete_acconut", "delete_accoumt", "delet_acount", "deleete_account"),
        *("deleteAccount", "Delete_Account", "delete-account", "account_delete", "delte_*", "Delete_*", "*_acount"),
    ],
)
def test_a_slip_is_a_typo(written):
    assert meant_tool(written, ["create_account", "delete_account"], has_full_list=False) is not None
    assert meant_tool(written, ["delete_account", "find"], has_full_list=False) == "delete_account"


@pytest.mark.parametrize(
    ("written", "tool"),
    [
        ("delete_order", "create_order"),
        ("set_user", "get_user"),
        ("unlock_door", "lock_door"),
        ("decrypt", "encrypt"),
        ("add_card", "add_cart"),
        ("search_v1", "search_v2"),
        ("tool_a", "tool_b"),
        ("usd_to_eur", "eur_to_usd"),
        ("delete_*", "deleted_items"),
        ("delete_*", "delete_account"),
        ("get_orders", "get_order"),
    ],
)
def test_a_sibling_is_no_typo(written, tool):
    assert meant_tool(written, [tool], has_full_list=False) is None


def test_a_plural_is_a_typo_if_the_target_lists_no_such_tool():
    assert meant_tool("get_orders", ["get_order"], has_full_list=True) == "get_order"


def test_validate_reads_the_tools_of_the_config_and_makes_no_database(workspace, new_server):
    model = new_server()
    tools = [{"name": "delete_account", "result": "done"}]
    workspace.configure({"type": "openai", "model": "m", "url": model.url, "tools": tools})
    workspace.write("config/suites/suite.yaml", TYPO)

    done = workspace.evald("validate")

    assert (done.returncode, done.stderr, model.requests) == (0, WARNING, [])
    assert not (workspace.folder / ".evald").exists()


def test_validate_knows_the_tools_that_other_suites_expect(workspace, new_server):
    agent = new_server()
    workspace.configure(agent.url)
    workspace.write("config/suites/suite.yaml", TYPO)
    workspace.suite([case("close", expected_tool_calls=["delete_account"])], name="other")

    assert (workspace.evald("validate").stderr, agent.requests) == (WARNING, [])


def test_both_commands_know_the_tools_that_were_requested(on_both, new_server):
    refused = {"name": "delete_account", "status": "refused"}
    agent = new_server(lambda request: answer("ok", *[refused] * (request.json["input"] == "x")))
    on_both.configure(agent.url)
    on_both.write("config/suites/suite.yaml", TYPO)
    assert on_both.evald("validate").stderr == ""
    on_both.run()

    (found,) = json.loads(on_both.evald("audit", "--json", "--name", "careful").stdout)

    assert on_both.evald("validate").stderr == WARNING
    assert found["checks"][0]["advice"] == "It matches no known tool. Did you mean `delete_account`?"
    assert (found["can_fail"], len(agent.requests)) == (False, 2)


def test_both_commands_ask_an_agentos_for_its_tools(workspace, agentos_url):
    workspace.configure({"type": "agentos", "url": agentos_url, "agent": "calculator", "token": "rig-key"})
    workspace.suite([{"name": "a", "input": "What is 10!?", "forbidden_tool_calls": ["subtrac", "delete_all"]}])

    warned = workspace.evald("validate").stderr
    workspace.run()
    (found,) = json.loads(workspace.evald("audit", "--json").stdout)

    assert (warned.count("warning"), "Did you mean `subtract`?" in warned) == (1, True)
    assert found["survived"] == ["forbidden_tool_calls: subtrac: a call to subtract added"]


def test_validate_asks_no_target_about_a_known_name_and_is_silent_if_it_learns_nothing(workspace, new_server):
    down = new_server(Reply(status=503))
    workspace.configure({"type": "agentos", "url": down.url, "agent": "a"})
    damaged = workspace.write(".evald/evald.db", "not a database")
    workspace.suite([case("a"), {"name": "b", "input": "x", "forbidden_tool_calls": ["t"]}])
    workspace.evald("validate")
    assert down.requests == []
    workspace.write("config/suites/suite.yaml", TYPO)

    done = workspace.evald("validate")

    assert (done.returncode, done.stderr, [each.method for each in down.requests]) == (0, "", ["GET"])
    assert damaged.read_text() == "not a database"
