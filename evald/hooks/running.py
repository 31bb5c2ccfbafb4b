"""Runs setup and teardown hooks."""

from collections.abc import Sequence
from pathlib import Path

import structlog

from evald.concurrency import deadline
from evald.errors import NoVerdict
from evald.hooks.commands import run_step
from evald.hooks.config import Hook
from evald.redact import one_line
from evald.subprocesses.pool import ChildPool
from evald.transport.http import HttpClient

log = structlog.get_logger()


class HookFailed(NoVerdict):
    """A setup or teardown didn't succeed. The message names it."""


def warn_of_false(what: str, case: str | None) -> None:
    """Tell the user that a hook returned False, which looks like a verdict and is none."""
    advice = "a hook's result is ignored. To fail a case, move the test to its `checks`"
    log.warning("hook.returned_false", case=case, warning=f"{what} returned False, but {advice}")


async def _returns_false(reference: str, paths: Sequence[Path], facts: dict[str, str]) -> bool:
    """Run a function in a process of its own."""
    children = ChildPool(python=None, paths=paths, load={"object": reference})
    try:
        async with children.borrow() as child:
            return await child.call("call_hook", facts=facts) is False
    finally:
        await children.close()


async def run_hook(hook: Hook, what: str, *, folders: Sequence[Path], http: HttpClient, facts: dict[str, str]) -> None:
    """Run a hook, and raise HookFailed unless it succeeds.

    `what` names it in an error, such as "the case's setup". `facts` say what it is being run for.
    A command runs in the first of the `folders`, and a function is imported from any of them.
    """
    try:
        async with deadline(hook.timeout_seconds):
            if hook.command:
                await run_step(hook.command, folders[0], facts)
            elif hook.url:
                await http.post_json(hook.url, facts)
            elif hook.python and await _returns_false(hook.python, folders, facts):
                warn_of_false(f"{what} ({hook.python})", facts.get("case"))
    except NoVerdict as error:
        name = hook.command[0] if hook.command else hook.python or "POST"
        raise HookFailed(one_line(f"{what} hook ({name}) failed: {error}", 500)) from None
