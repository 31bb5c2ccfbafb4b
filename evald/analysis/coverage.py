"""Which of the targets' tools no case expects."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from evald.analysis.tools import DELEGATION, needed_tools, tools_of_target
from evald.config.case import AgnoCase, CaseConfig
from evald.config.project import Project
from evald.config.suite import Suite
from evald.errors import EvaldError
from evald.redact import one_line
from evald.runner.resources import RunResources
from evald.transport.http import HttpClient


@dataclass(frozen=True, slots=True, kw_only=True)
class Coverage:
    environment: str
    target: str
    # None if the target can't tell, or if asking it ended in `error`.
    tools: Sequence[str] | None = None
    uncovered: Sequence[str] = ()
    error: str | None = None

    def to_json(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("environment", "target", "tools", "uncovered", "error")}


@dataclass(slots=True)
class _Subject:
    suite: Suite
    # Leads to the target.
    case: CaseConfig
    expected: set[str] = field(default_factory=set)


def _label(suite: Suite, case: CaseConfig) -> str:
    if isinstance(case, AgnoCase):
        return f"{case.agno.agent_id or case.agno.team_id or 'an agent'} in {suite.target_name(case)}"
    return suite.target_name(case)


def _subjects(suites: Sequence[Suite], *, with_unused: bool) -> dict[tuple[str, str], _Subject]:
    subjects: dict[tuple[str, str], _Subject] = {}
    for suite in suites:
        for case in suite.cases:
            subject = subjects.setdefault((suite.environment, _label(suite, case)), _Subject(suite, case))
            subject.expected.update(needed_tools(case))
    for suite in suites if with_unused else ():
        for name in (name for name, config in suite.targets.items() if config.type != "cases"):
            stand_in = CaseConfig.model_construct(name=name, input=(), target=name)
            subjects.setdefault((suite.environment, name), _Subject(suite, stand_in))
    return subjects


async def coverage(project: Project, suites: Sequence[Suite], http: HttpClient, *, with_unused: bool) -> list[Coverage]:
    """`with_unused` adds the targets of the suites' environments that no case asks."""
    found = []
    for (environment, target), subject in _subjects(suites, with_unused=with_unused).items():
        try:
            project.require(("environments", environment, "targets", target))
            async with RunResources(project, subject.suite, http) as resources:
                tools = await tools_of_target(resources, subject.case)
        except EvaldError as error:
            found.append(Coverage(environment=environment, target=target, error=one_line(str(error))))
        else:
            tools = tools and [name for name in tools if name not in DELEGATION]
            uncovered = [name for name in tools or () if name not in subject.expected]
            found.append(Coverage(environment=environment, target=target, tools=tools, uncovered=uncovered))
    return found
