"""Upsonic's agents and tasks."""

from __future__ import annotations

import importlib
from typing import Any

from .plain import is_a, to_plain


def is_runnable(value: Any) -> bool:
    return is_a(value, "upsonic", "Agent")


def is_task(value: Any) -> bool:
    return is_a(value, "upsonic", "Task")


def dump_task(task: Any) -> dict[str, Any]:
    """The parts of a task that the `upsonic` format reads."""
    dumped: dict[str, Any] = to_plain({"response": task.response, "tool_calls": task.tool_calls, "status": task.status})
    return dumped


def _start_session(agent: Any, session_id: str, user_id: str) -> None:
    # Upsonic takes no session id for a run: it is fixed in the agent and its memory when they are made.
    agent._override_session_id, agent._override_user_id = session_id, user_id
    if memory := agent.memory:
        memory.session_id, memory.user_id = session_id, user_id
        memory._session_memory_cache.clear()
        if memory.user_memory:
            memory.user_memory.user_id = user_id


async def run_agent(agent: Any, input: str, session_id: str, user_id: str | None = None) -> dict[str, Any]:
    if agent.session_id != session_id:
        _start_session(agent, session_id, user_id or session_id)
    task = importlib.import_module("upsonic").Task(input)
    run = await agent.do_async(task, return_output=True)
    waiting = [need.tool_execution.tool_name for need in run.requirements or () if need.tool_execution]
    return {
        **dump_task(task),
        "status": run.status,
        "waiting": ", ".join(waiting),
        "model": run.model_name,
        "usage": run.usage and {"input_tokens": run.usage.input_tokens, "output_tokens": run.usage.output_tokens},
    }
