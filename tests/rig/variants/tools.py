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


def worker_tools(ask):
    """Tools for two trials side by side. The first job starts a worker, which outlives it and serves the second."""
    jobs = asyncio.Queue()
    workers = []
    first_done = asyncio.Event()
    both_done = asyncio.Barrier(2)

    async def work():
        while True:
            request, answer = await jobs.get()
            answer.set_result(await ask(request))

    async def job(request: str, is_second: bool) -> str:
        """Queue a request, and wait for its answer."""
        if is_second:
            await first_done.wait()
        else:
            workers.append(asyncio.create_task(work()))
        answer = asyncio.get_running_loop().create_future()
        jobs.put_nowait((request, answer))
        return await answer

    async def linger() -> str:
        """Wait for the other trial."""
        first_done.set()
        await both_done.wait()
        return "done"

    return job, linger
