"""Tools as plain functions."""

import asyncio


def look(number: int) -> str:
    """Look a number up."""
    return f"saw {number}"


def note(number: int) -> None:
    """Return nothing."""


def fail() -> str:
    """Raise."""
    raise RuntimeError("out of paper")


async def hang() -> str:
    """Never return."""
    await asyncio.Event().wait()


def risky() -> str:
    """Needs approval."""
    return "done"
