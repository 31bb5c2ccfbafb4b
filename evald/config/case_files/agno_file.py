"""An Agno evals file, which a child process imports and describes."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from evald.config.faults import ConfigError, ConfigFault
from evald.config.text_file import read_text
from evald.errors import NoVerdict
from evald.subprocesses.process import ChildPool


def children_for(file: Path, python: str | None) -> ChildPool:
    return ChildPool(python=python, paths=[file.parent, Path.cwd()], load={"cases_file": str(file)})


async def _describe(pool: ChildPool) -> Any:
    try:
        async with pool.borrow() as child:
            return await child.call("describe")
    finally:
        await pool.close()


def read(file: Path, python: str | None) -> Iterator[tuple[int, Any]]:
    text = read_text(file)
    try:
        # In a thread of its own, because the caller may already be inside an event loop.
        with ThreadPoolExecutor(1) as thread:
            cases = thread.submit(asyncio.run, _describe(children_for(file, python))).result()
    except NoVerdict as error:
        suggestion = "Check that it imports by itself, or name its interpreter with the suite's `python`."
        raise ConfigError([ConfigFault(file, 1, str(error), suggestion)]) from None
    for case in cases:
        start = max(text.find(f'name="{case["name"]}"'), text.find(f"name='{case['name']}'"), 0)
        yield text.count("\n", 0, start) + 1, case
