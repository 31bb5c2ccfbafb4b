from agno.agent import Agent
from agno.tools import Toolkit

from evald.subprocesses.child.frameworks import tool_names


def search(query: str) -> str:
    return query


def test_tools_cannot_be_listed_while_a_toolkit_has_yet_to_fetch_its_own():
    assert tool_names(Agent(tools=[Toolkit(tools=[search])], telemetry=False)) == ["search"]
    assert tool_names(Agent(tools=[search, Toolkit(name="remote")], telemetry=False)) is None
