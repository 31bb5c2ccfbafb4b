"""The tools that a case speaks of, and those that a target has."""

from evald.concurrency import deadline
from evald.config.case import CaseConfig
from evald.runner.resources import RunResources

LISTING_SECONDS = 60
# How an Agno team's leader reaches its members. They aren't the user's own tools.
DELEGATION = frozenset({"delegate_task_to_member", "delegate_task_to_members", "get_member_information"})
# Agno gives these to an agent or a team when a run starts, so a description may not list them.
ADDED_BY_AGNO = DELEGATION.union(
    {
        *("create_task", "execute_task", "execute_tasks_parallel", "list_tasks"),
        *("add_task_note", "update_task_status", "mark_all_complete"),
        *("search_knowledge_base", "add_to_knowledge", "update_user_memory", "update_session_state"),
        *("get_chat_history", "get_tool_call_history", "search_past_sessions", "read_past_session"),
        *("get_skill_instructions", "get_skill_reference", "get_skill_script"),
    }
)


def needed_tools(case: CaseConfig) -> list[str]:
    expected = [call.name for call in case.expected_tool_calls or () if call.at_least]
    return list(dict.fromkeys([*expected, *(case.expected_tool_call_arguments or ())]))


async def tools_of_target(resources: RunResources, case: CaseConfig) -> list[str] | None:
    """None if the target is of a kind that can't tell. Raises NoVerdict if it doesn't answer."""
    async with deadline(LISTING_SECONDS):
        return await resources.target_for(case).target.for_trial(case).tool_names()
