"""What is known of each agent's tools, from its config, its cases, its stored calls and its own list."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from evald.analysis.tool_typos import meant_tool
from evald.checks.forbidden_calls import ForbiddenCall
from evald.checks.tools import ToolsCheck
from evald.concurrency import deadline
from evald.config.case import CaseConfig
from evald.config.project import Project
from evald.config.suite import Suite
from evald.errors import EvaldError
from evald.targets.openai import OpenAITarget

AgentKey = tuple[str, ...]


def agent_key(suite: Suite, case: CaseConfig) -> AgentKey:
    """What the cases that ask one agent have in common. An evals file may hold several agents."""
    return (suite.environment, suite.target_name(case), *case.agent_ids.values())


def _tool_checks(case: CaseConfig) -> Iterator[ToolsCheck]:
    return (check for check in case.all_checks if isinstance(check, ToolsCheck))


@dataclass(slots=True, kw_only=True)
class KnownTools:
    """The tools that one agent is known to have."""

    # One of the cases that ask it, which leads to its target.
    suite: Suite
    case: CaseConfig
    # None until the target has told.
    listed: set[str] | None = None
    called: set[str] = field(default_factory=set)
    expected: set[str] = field(default_factory=set)
    # The names and globs that its cases forbid.
    forbidden: dict[str, ForbiddenCall] = field(default_factory=dict)
    _meant: dict[str, str | None] = field(default_factory=dict)

    @property
    def names(self) -> set[str]:
        # A case may expect a tool that doesn't exist, so the target's own list comes first.
        return self.called | (self.expected if self.listed is None else self.listed)

    @property
    def forbids_unknown_tool(self) -> bool:
        """Whether a forbidden name matches nothing that is known so far."""
        names = self.names
        return any(not any(map(entry.names, names)) for entry in self.forbidden.values())

    def meant_by(self, entry: ForbiddenCall, check: ToolsCheck) -> str | None:
        """The tool that an entry of that check misspells, if any. Ask only once all sources have been read."""
        if entry.name not in self._meant:
            self._meant[entry.name] = meant_tool(entry.name, self.names, has_full_list=self.listed is not None)
        meant = self._meant[entry.name]
        # A check that spells the real name too means another tool by this one.
        is_named_too = meant in check.needed_tools or any(each.name == meant for each in check.forbidden_tool_calls)
        return None if is_named_too and not entry.arguments else meant

    def misspellings(self, case: CaseConfig) -> Iterator[tuple[str, str]]:
        """Each misspelt name that the case forbids, with the tool that it likely means."""
        for check in _tool_checks(case):
            for entry in check.bans:
                if meant := self.meant_by(entry, check):
                    yield entry.name, meant

    async def ask_target(self, project: Project, *, seconds: float) -> None:
        """Add the target's own list, which runs no agent. A target that can't tell in time adds nothing."""
        from evald.analysis.tools import tools_of_target
        from evald.runner.resources import RunResources
        from evald.transport.http import HttpClient

        with suppress(EvaldError):
            project.require(("environments", self.suite.environment, "targets", self.suite.target_name(self.case)))
            async with HttpClient() as http, RunResources(project, self.suite, http) as resources, deadline(seconds):
                names = await tools_of_target(resources, self.case)
                if names is not None:
                    self.listed = set(names)


def tools_in_config(suites: Iterable[Suite]) -> dict[AgentKey, KnownTools]:
    """What the config alone says of each agent that these suites ask."""
    agents: dict[AgentKey, KnownTools] = {}
    for suite in suites:
        for case in suite.cases:
            key = agent_key(suite, case)
            if key not in agents:
                target = suite.targets.get(suite.target_name(case))
                listed = None
                if isinstance(target, OpenAITarget) and not target.mcp:
                    listed = {tool.name for tool in target.tools}
                agents[key] = KnownTools(suite=suite, case=case, listed=listed)
            for check in _tool_checks(case):
                agents[key].expected.update(check.needed_tools)
                agents[key].forbidden.update((entry.name, entry) for entry in check.bans)
    return agents
