"""Runs setup and teardown hooks."""

import os
import tempfile
from asyncio.subprocess import DEVNULL
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from evald.concurrency import deadline
from evald.config.hooks import Hook
from evald.errors import NoVerdict
from evald.redact import one_line, sanitize
from evald.runner.trial_ids import fill_trial_id
from evald.subprocesses.group import ProcessGroup
from evald.subprocesses.process import ChildPool
from evald.transport.http import HttpClient

OUTPUT_TAIL_BYTES = 8192


class HookFailed(NoVerdict):
    """A setup or teardown didn't succeed. The message names it."""


async def _run_command(argv: Sequence[str], folder: Path, facts: dict[str, str]) -> None:
    environment = os.environ | {f"EVALD_{name.upper()}": value for name, value in facts.items()}
    # A file, because a server that the hook leaves running would hold a pipe open for ever.
    with tempfile.TemporaryFile() as output:
        try:
            group = await ProcessGroup.start(
                *argv, cwd=folder, env=environment, stdin=DEVNULL, stdout=output, stderr=output
            )
        except (OSError, ValueError) as error:
            raise NoVerdict(f"it can't be started: {getattr(error, 'strerror', error)}") from None
        try:
            status = await group.process.wait()
        except BaseException:
            await group.kill()
            raise
        await group.release()
        if status:
            size = output.seek(0, os.SEEK_END)
            output.seek(max(size - OUTPUT_TAIL_BYTES, 0))
            printed = sanitize(output.read().decode(errors="backslashreplace"))
            output_tail = one_line(printed[-200:])
            raise NoVerdict(f"exit status {status}: {output_tail}".rstrip(": "))


async def _run_function(reference: str, folder: Path, facts: dict[str, str]) -> None:
    children = ChildPool(python=None, paths=[folder, Path.cwd()], load={"object": reference})
    try:
        async with children.borrow() as child:
            await child.call("call_hook", facts=facts)
    finally:
        await children.close()


async def run_hook(hook: Hook, what: str, *, folder: Path, http: HttpClient, facts: dict[str, str]) -> None:
    """Run a hook, and raise HookFailed unless it succeeds.

    `what` names it in an error, such as "the case's setup". `facts` say what it is being run for.
    """

    def filled(template: Any) -> Any:
        return fill_trial_id(template, facts["trial_id"]) if "trial_id" in facts else template

    try:
        async with deadline(hook.timeout_seconds):
            if hook.command:
                await _run_command(filled(hook.command), folder, facts)
            elif hook.python:
                await _run_function(hook.python, folder, facts)
            elif hook.url:
                await http.post_json(filled(hook.url), facts)
    except NoVerdict as error:
        name = hook.command[0] if hook.command else hook.python or "POST"
        raise HookFailed(one_line(f"{what} hook ({name}) failed: {error}", 500)) from None
