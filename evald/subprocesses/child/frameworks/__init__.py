"""An adapter for each agent framework. The rest of evald knows a framework's objects only through these."""

from __future__ import annotations

import contextlib
from typing import Any

from .adk import AdkAdapter
from .agno import AgnoAdapter
from .base import Adapter
from .langgraph import LangGraphAdapter
from .openai_agents import OpenAIAgentsAdapter
from .pydantic_ai import PydanticAIAdapter
from .upsonic import UpsonicAdapter
from .watching import WatchingAdapter

ADAPTERS: tuple[Adapter, ...] = (
    AgnoAdapter(),
    UpsonicAdapter(),
    OpenAIAgentsAdapter(),
    PydanticAIAdapter(),
    LangGraphAdapter(),
    AdkAdapter(),
)
WATCHING_ADAPTERS = tuple(adapter for adapter in ADAPTERS if isinstance(adapter, WatchingAdapter))

DELEGATION_TOOLS = frozenset(name for adapter in ADAPTERS for name in adapter.delegation_tools)
UNLISTED_TOOLS = DELEGATION_TOOLS.union(name for adapter in ADAPTERS for name in adapter.unlisted_tools)


def adapter_for_agent(value: Any) -> Adapter | None:
    """The adapter that can run this object, if there is one."""
    return next((adapter for adapter in ADAPTERS if adapter.is_agent(value)), None)


def adapter_for_result(value: Any) -> Adapter | None:
    """The adapter that can read this result of a run, if there is one."""
    return next((adapter for adapter in ADAPTERS if adapter.is_result(value)), None)


def listen_to_all(target: Any) -> bool:
    """Install the hooks of each framework that is imported, as a tool may run another's agent. Says if there is any."""
    adapters = [adapter for adapter in WATCHING_ADAPTERS if adapter.is_imported]
    for adapter in adapters:
        # A version without these hooks must not break a function that only uses it. Its result is then read alone.
        with contextlib.suppress(Exception):
            adapter.listen(target)
    return bool(adapters)


def secrets_of(agent: Any) -> list[str]:
    """The keys of an agent's models, which a provider may quote in an error."""
    # Every adapter is asked, as a user's own wrapper may look like a framework's agent without being one.
    return [secret for adapter in ADAPTERS for secret in adapter.secrets(agent)]


def tool_names(agent: Any) -> list[str] | None:
    """The tools that an agent has, or None if that can't be told without running it."""
    adapter = adapter_for_agent(agent)
    return adapter.tool_names(agent) if adapter else None
