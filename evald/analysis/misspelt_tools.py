"""Warns of forbidden tools whose names are misspelt, as such a check passes for ever."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from evald.analysis.known_tools import AgentKey, KnownTools, agent_key, tools_in_config
from evald.config.faults import ConfigFault
from evald.config.project import Project
from evald.config.suite import Suite
from evald.errors import EvaldError
from evald.records.wording import count

# For all targets together. It is enough to import a large framework.
LISTING_SECONDS = 10


def _add_stored_calls(agents: Sequence[KnownTools], database_url: str) -> None:
    """Read a database that is there already. One that is missing, older or down is left as it is."""
    from sqlalchemy.exc import SQLAlchemyError

    from evald.store.database import Database
    from evald.store.passes import called_tools

    with suppress(EvaldError, SQLAlchemyError, OSError), Database(database_url) as database:
        if database.file and not database.file.stat().st_size:
            return
        with database.reading() as connection:
            for agent in agents:
                agent.called = called_tools(connection, agent.suite.environment, agent.suite.target_name(agent.case))


async def _add_lists(project: Project, agents: Sequence[KnownTools]) -> None:
    await asyncio.gather(*(agent.ask_target(project, seconds=LISTING_SECONDS) for agent in agents))


def _warnings(suite: Suite, agents: Mapping[AgentKey, KnownTools]) -> Iterator[ConfigFault]:
    # A suite's `defaults` give every case the same typo.
    cases_by_typo: dict[tuple[str, str], list[str]] = defaultdict(list)
    for case in suite.cases:
        for typo in dict.fromkeys(agents[agent_key(suite, case)].misspellings(case)):
            cases_by_typo[typo].append(case.name)
    for (written, meant), (first, *others) in cases_by_typo.items():
        who = f"case `{first}` and {count(len(others), 'other')} forbid" if others else f"case `{first}` forbids"
        place = suite.places[first]
        message = f"{who} `{written}`, which matches no tool that the target is known to have"
        yield ConfigFault(place.file, place.line, message, f"Did you mean `{meant}`?")


def misspelt_tools(project: Project, database_url: str) -> list[ConfigFault]:
    """A warning for each likely typo. The database, and then a target, is asked only about a name that is unknown."""
    suites = project.suites.values()
    agents = tools_in_config(suites)
    if in_doubt := [agent for agent in agents.values() if agent.forbids_unknown_tool]:
        _add_stored_calls(in_doubt, database_url)
    if unlisted := [agent for agent in in_doubt if agent.listed is None and agent.forbids_unknown_tool]:
        asyncio.run(_add_lists(project, unlisted))
    return [warning for suite in suites for warning in _warnings(suite, agents)]
