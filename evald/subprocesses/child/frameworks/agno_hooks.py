"""Watches Agno's agents through their hooks, for what a result leaves out.

That is an agent which a tool or a function step runs, a guardrail's part in an error,
and the calls of a run that never returns.
"""

from __future__ import annotations

import contextlib
import importlib
import inspect
import itertools
import re
from collections.abc import Awaitable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Callable

from ..plain import is_a, to_plain
from .agno_parts import agents_in

# Before this version, a plain tool hook breaks every async tool.
FIRST_VERSION_FOR_TOOL_HOOKS = (3, 1)


@dataclass(eq=False)
class SeenRun:
    """One run of an agent or a team."""

    agent: Any
    run_input: Any
    run_context: Any
    # The call whose tool ran it.
    caller: SeenCall | None
    calls: list[SeenCall] = field(default_factory=list)
    # Agno shows it to the hooks only if the model has answered.
    output: Any = None
    # The type of error while its hooks run. It stays if one ends the run, which only a guardrail's exception does.
    guardrail: str | None = None


@dataclass(eq=False)
class SeenCall:
    """One execution of a tool."""

    run: SeenRun
    name: str
    arguments: Any
    id: str
    status: str = "requested"


class Watch:
    """What the hooks see during one turn."""

    def __init__(self, target: Any, report_call: Callable[[dict[str, Any]], None]) -> None:
        self.target = target
        self.report_call = report_call
        # In the order in which they began.
        self.runs: list[SeenRun] = []
        # The id of every run that ended, even of an agent without the hooks, and whether a tool ran it.
        self.ended: dict[str, bool] = {}
        # Whether Agno reports those ends at all, and whether one came that may belong to any turn.
        self.hears_of_all_runs = False
        self.has_stray_run = False

    @contextlib.contextmanager
    def under_way(self) -> Iterator[None]:
        """Make this the watch of the current task, and of the tasks that it starts."""
        if id(self.target) not in _hooked:
            _hooked[id(self.target)] = self.target
            for agent in agents_in(self.target):
                _add_hooks(agent)
        self.hears_of_all_runs = _listen_for_ended_runs()
        token = _watch.set(self)
        _under_way.append(self)
        try:
            yield
        finally:
            _under_way.remove(self)
            _watch.reset(token)

    def report(self, call: SeenCall, status: str) -> None:
        """Pass on a call's status at once, in case the run is killed."""
        call.status = status
        agent = call.run.agent
        member = None if agent is self.target else agent.id or agent.name
        with contextlib.suppress(ValueError):  # It is too large to send.
            self.report_call(
                {"id": call.id, "name": call.name, "arguments": call.arguments, "status": status, "member": member}
            )


_watch: ContextVar[Watch | None] = ContextVar("evald_agno_watch", default=None)
_caller: ContextVar[SeenCall | None] = ContextVar("evald_agno_caller", default=None)
_under_way: list[Watch] = []
_hooked: dict[int, Any] = {}
_call_numbers = itertools.count()


def _current_watch() -> Watch | None:
    watches = list(_under_way)
    if watch := _watch.get():
        return watch if watch in watches else None
    # A plain thread has no context. With several turns under way, it could be any one's.
    if len(watches) == 1:
        return watches[0]
    for each in watches:
        each.has_stray_run = True
    return None


def _run_with(run_input: Any) -> SeenRun | None:
    watch = _current_watch()
    return next((run for run in reversed(watch.runs) if run.run_input is run_input), None) if watch else None


def _before_pre_hooks(run_input: Any, run_context: Any = None, agent: Any = None, team: Any = None) -> None:
    # An agent with `retries` comes here again.
    run = _run_with(run_input)
    if run is None and (watch := _current_watch()):
        run = SeenRun(agent or team, run_input, run_context, _caller.get())
        watch.runs.append(run)
    if run:
        run.guardrail = "input_check_error"


def _after_pre_hooks(run_input: Any) -> None:
    if run := _run_with(run_input):
        run.guardrail = None


def _before_post_hooks(run_output: Any) -> None:
    if run := _run_with(run_output.input):
        run.output = run_output
        run.guardrail = "output_check_error"


def _after_post_hooks(run_output: Any) -> None:
    _after_pre_hooks(run_output.input)


@contextlib.contextmanager
def _running(watch: Watch, call: SeenCall) -> Iterator[None]:
    token = _caller.set(call)
    try:
        yield
    except Exception:
        watch.report(call, "error")
        raise
    finally:
        _caller.reset(token)


async def _finish_later(watch: Watch, call: SeenCall, outcome: Awaitable[Any]) -> Any:
    with _running(watch, call):
        result = await outcome
    watch.report(call, "ok")
    return result


def _around_tool(
    name: str,
    func: Callable[..., Any],
    args: dict[str, Any],
    run_context: Any = None,
    agent: Any = None,
    team: Any = None,
) -> Any:
    """It isn't async, because Agno would then run every tool on the event loop."""
    watch = _current_watch()
    runs = reversed(watch.runs) if watch else ()
    run = next((each for each in runs if each.agent is (agent or team) and each.run_context is run_context), None)
    if watch is None or run is None:
        return func(**args)
    call = SeenCall(run, name, _plain_arguments(args), f"seen-{next(_call_numbers)}")
    run.calls.append(call)
    watch.report(call, "requested")
    with _running(watch, call):
        outcome = func(**args)
    if inspect.isawaitable(outcome):
        return _finish_later(watch, call, outcome)
    watch.report(call, "ok")
    return outcome


def _plain_arguments(arguments: dict[str, Any]) -> Any:
    try:
        return to_plain(arguments, depth=10)
    except ValueError:  # A hook must never raise into the agent.
        return None


def _functions_in(tool: Any) -> list[Any]:
    if is_a(tool, "agno", "Toolkit"):
        return [*tool.functions.values(), *getattr(tool, "async_functions", {}).values()]
    return [tool]


def _takes_tool_hook(agent: Any) -> bool:
    """Whether one more tool hook leaves the agent as it was. An agent's hooks replace those of its tools."""
    version = getattr(importlib.import_module("agno"), "__version__", "")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < FIRST_VERSION_FOR_TOOL_HOOKS:
        return False
    if agent.tool_hooks:
        return True
    if callable(agent.tools):
        return False
    return not any(getattr(each, "tool_hooks", None) for tool in agent.tools or () for each in _functions_in(tool))


def _add_hooks(agent: Any) -> None:
    agent.pre_hooks = [_before_pre_hooks, *(agent.pre_hooks or ()), _after_pre_hooks]
    agent.post_hooks = [_before_post_hooks, *(agent.post_hooks or ()), _after_post_hooks]
    if _takes_tool_hook(agent):
        agent.tool_hooks = [_around_tool, *(agent.tool_hooks or ())]


class _NotingManager:
    """The user's cancellation manager, which Agno tells of the end of every run in the process."""

    def __init__(self, manager: Any) -> None:
        self._manager = manager

    def __getattr__(self, name: str) -> Any:
        return getattr(self._manager, name)

    def _note(self, run_id: str) -> None:
        if watch := _current_watch():
            watch.ended[run_id] = _caller.get() is not None or _watch.get() is None

    def cleanup_run(self, run_id: str) -> None:
        self._note(run_id)
        self._manager.cleanup_run(run_id)

    async def acleanup_run(self, run_id: str) -> None:
        self._note(run_id)
        await self._manager.acleanup_run(run_id)


def _listen_for_ended_runs() -> bool:
    """Returns whether this version of Agno allows it."""
    cancel = importlib.import_module("agno.run.cancel")
    if not hasattr(cancel, "set_cancellation_manager"):
        return False
    manager = cancel.get_cancellation_manager()
    if not isinstance(manager, _NotingManager):
        cancel.set_cancellation_manager(_NotingManager(manager))
    return True
