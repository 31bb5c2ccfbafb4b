"""Runs a command's async work, so that a signal lets it end its child processes first."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from typing import TypeVar

import click

T = TypeVar("T")


def run_until_stopped(work: Callable[[], Awaitable[T]]) -> T:
    """The work's result. SIGTERM cancels it as Ctrl-C does, and aborts the command."""

    async def cancellable() -> T:
        if task := asyncio.current_task():
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        return await work()

    try:
        return asyncio.run(cancellable())
    except asyncio.CancelledError:
        raise click.Abort from None
