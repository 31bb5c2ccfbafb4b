"""The tools that a case needs, and those that a target has."""

from evald.checks.tools import ToolsCheck
from evald.concurrency import deadline
from evald.config.case import CaseConfig
from evald.runner.resources import RunResources

LISTING_SECONDS = 60


def needed_tools(case: CaseConfig) -> list[str]:
    """The tools that must run for the case to pass."""
    checks = [check for check in case.all_checks if isinstance(check, ToolsCheck)]
    return list(dict.fromkeys(name for check in checks for name in check.needed_tools))


async def tools_of_target(resources: RunResources, case: CaseConfig) -> list[str] | None:
    """The tools of the agent that the case asks, or None if it can't tell. Raises NoVerdict if it doesn't answer."""
    async with deadline(LISTING_SECONDS):
        return await resources.target_for(case).client.for_trial(case).tool_names()
