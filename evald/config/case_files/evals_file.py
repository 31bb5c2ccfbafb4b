"""Reads the cases of an evals file, which a child process imports and describes."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from evald.config.faults import ConfigError, ConfigFault
from evald.config.text_file import read_text
from evald.errors import NoVerdict
from evald.subprocesses.pool import ChildPool
from evald.targets.evals_file import children_for


async def _describe(pool: ChildPool) -> Any:
    try:
        async with pool.borrow() as child:
            return await child.call("describe")
    finally:
        await pool.close()


def _line_of(name: str, text: str) -> int:
    start = max(text.find(f'name="{name}"'), text.find(f"name='{name}'"), 0)
    return text.count("\n", 0, start) + 1


def read(file: Path, python: str | None) -> Iterator[tuple[int, Any]]:
    """Each case's line and keys. Raises ConfigError if the file can't be imported."""
    text = read_text(file)
    try:
        # In a thread of its own, because the caller may already be inside an event loop.
        with ThreadPoolExecutor(1) as thread:
            cases = thread.submit(asyncio.run, _describe(children_for(file, python))).result()
    except NoVerdict as error:
        suggestion = "Check that it imports by itself, or name its interpreter with the suite's `python`."
        raise ConfigError([ConfigFault(file, 1, str(error), suggestion)]) from None
    for case in cases:
        yield _line_of(case["name"], text), case
