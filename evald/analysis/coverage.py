"""Which of the targets' tools no case expects."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from evald.analysis.tools import needed_tools, tools_of_target
from evald.config.case import CaseConfig
from evald.config.project import Project
from evald.config.suite import Suite
from evald.errors import EvaldError
from evald.records.json_model import JsonModel
from evald.redact import one_line
from evald.runner.resources import RunResources
from evald.subprocesses.child.frameworks import DELEGATION_TOOLS
from evald.targets.evals_file import EvalsFileTarget
from evald.transport.http import HttpClient


class Coverage(JsonModel):
    """A target's tools, and those of them that no case expects."""

    environment: str
    target: str
    # None if the target can't tell, or if asking it ended in `error`.
    tools: Sequence[str] | None = None
    uncovered: Sequence[str] = ()
    error: str | None = None


@dataclass(slots=True)
class _Agent:
    """An agent that cases ask, and the tools that they expect of it."""

    suite: Suite
    # Leads to the target.
    case: CaseConfig
    expected: set[str] = field(default_factory=set)


def _label(suite: Suite, case: CaseConfig) -> str:
    if case.is_in_code:
        agent = next(iter(case.agent_ids.values()), "an agent")
        return f"{agent} in {suite.target_name(case)}"
    return suite.target_name(case)


def _agents(suites: Sequence[Suite], *, with_unused: bool) -> dict[tuple[str, str], _Agent]:
    agents: dict[tuple[str, str], _Agent] = {}
    for suite in suites:
        for case in suite.cases:
            agent = agents.setdefault((suite.environment, _label(suite, case)), _Agent(suite, case))
            agent.expected.update(needed_tools(case))
    for suite in suites if with_unused else ():
        for name, target in suite.targets.items():
            if isinstance(target, EvalsFileTarget):
                continue
            stand_in = CaseConfig.model_construct(name=name, input=(), target=name)
            agents.setdefault((suite.environment, name), _Agent(suite, stand_in))
    return agents


async def coverage(project: Project, suites: Sequence[Suite], http: HttpClient, *, with_unused: bool) -> list[Coverage]:
    """The coverage of each agent that the suites ask. `with_unused` adds their environments' other targets."""
    found = []
    for (environment, target), agent in _agents(suites, with_unused=with_unused).items():
        try:
            project.require(("environments", environment, "targets", target))
            async with RunResources(project, agent.suite, http) as resources:
                tools = await tools_of_target(resources, agent.case)
        except EvaldError as error:
            found.append(Coverage(environment=environment, target=target, error=one_line(str(error))))
        else:
            tools = tools and [name for name in tools if name not in DELEGATION_TOOLS]
            uncovered = [name for name in tools or () if name not in agent.expected]
            found.append(Coverage(environment=environment, target=target, tools=tools, uncovered=uncovered))
    return found
