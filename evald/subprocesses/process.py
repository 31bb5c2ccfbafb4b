"""evald's end of the exchange with a child: one request at a time, as lines of JSON."""

import asyncio
import contextlib
import json
import sys
from asyncio.subprocess import PIPE
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path
from typing import Any, Self

from evald.errors import NoVerdict, Transient, Unavailable
from evald.redact import one_line, register, sanitize
from evald.subprocesses.child.plain import REPLY_MARK
from evald.subprocesses.group import ProcessGroup

BOOT_SCRIPT = Path(__file__).parent / "child" / "boot.py"
IMPORT_SECONDS = 300
YIELD_SECONDS = 3
MAX_LINE_BYTES = 32 * 2**20

OnEvent = Callable[[dict[str, Any]], None]


def interpreter_path(python: str | None, folder: Path) -> str | None:
    """The interpreter that a config names: a path from the folder, or a bare name to look up on PATH."""
    if python and "/" in python:
        # Links stay unresolved, because a virtual environment's python is one.
        return str(folder / Path(python).expanduser())
    return python


class Child:
    """A Python process that has the user's code loaded, and does one thing at a time."""

    def __init__(self, group: ProcessGroup) -> None:
        assert group.process.stdin and group.process.stdout and group.process.stderr
        self._group = group
        self._requests = group.process.stdin
        self._replies = group.process.stdout
        self._printed = b""
        self._draining = asyncio.create_task(self._drain(group.process.stderr))
        self._busy = False

    @classmethod
    async def start(cls, *, python: str | None, paths: Sequence[Path], load: dict[str, Any]) -> Self:
        """Start an interpreter and import the user's code, which `load` names."""
        interpreter = python or sys.executable
        try:
            group = await ProcessGroup.start(
                interpreter, str(BOOT_SCRIPT), stdin=PIPE, stdout=PIPE, stderr=PIPE, limit=MAX_LINE_BYTES
            )
        except (OSError, ValueError) as error:
            raise Unavailable(f"can't start the interpreter {interpreter}: {error}") from None
        child = cls(group)
        try:
            async with asyncio.timeout(IMPORT_SECONDS):
                await child.call("load", paths=[str(path) for path in paths], **load)
        except BaseException as error:
            await child.kill()
            if isinstance(error, TimeoutError):
                raise Unavailable(f"the import took more than {IMPORT_SECONDS} s") from None
            if isinstance(error, NoVerdict):
                raise Unavailable(f"the import failed: {error}") from None
            raise
        return child

    @property
    def idle(self) -> bool:
        """Alive, and not in the middle of a request that its caller gave up on."""
        return not self._busy and self._group.process.returncode is None

    async def call(self, action: str, *, on_event: OnEvent | None = None, **arguments: Any) -> Any:
        """Have it perform an action, and return the result. What the user's code raised becomes NoVerdict."""
        self._busy = True
        self._send({"action": action, "arguments": arguments})
        reply = await self._reply(on_event)
        if "error" in reply:
            message = one_line(reply["error"], 500)
            if reply["transient"]:
                raise Transient(message, retry_after=reply["retry_after"])
            raise NoVerdict(message)
        return reply["value"]

    async def interrupt(self) -> None:
        """Ask for the abandoned request to be cancelled. The child is `idle` afterwards if it yielded."""
        if self._busy:
            self._send({"action": "cancel"})
            with contextlib.suppress(TimeoutError, NoVerdict):
                await asyncio.wait_for(self._reply(None), YIELD_SECONDS)

    async def kill(self) -> None:
        """End it, and all that it started, at once."""
        self._busy = True
        self._requests.close()
        await self._group.kill()
        self._draining.cancel()

    async def close(self) -> None:
        """End it. If it is idle, it gets a moment to flush its files and run its exit handlers."""
        try:
            if self.idle:
                self._send({"action": "exit"})
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._group.process.wait(), 1)
        finally:
            await self.kill()

    def _send(self, message: dict[str, Any]) -> None:
        if not self._requests.is_closing():
            self._requests.write(json.dumps(message).encode() + b"\n")

    async def _reply(self, on_event: OnEvent | None) -> dict[str, Any]:
        while True:
            try:
                line = await self._replies.readline()
            except ValueError:
                raise NoVerdict(f"the reply is larger than the limit of {MAX_LINE_BYTES >> 20} MB") from None
            if not line.endswith(b"\n"):
                raise NoVerdict(await self._exit_reason())
            if not line.startswith(REPLY_MARK):
                continue
            try:
                message: dict[str, Any] = json.loads(line[len(REPLY_MARK) :])
            except ValueError as error:
                raise NoVerdict(f"the reply can't be read: {error}") from None
            if "event" not in message:
                register(message["secrets"])
                self._busy = False
                return message
            if on_event:
                on_event(message["event"])

    async def _exit_reason(self) -> str:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(asyncio.shield(self._draining), 1)
            await asyncio.wait_for(self._group.process.wait(), 1)
        printed = sanitize(self._printed.decode(errors="backslashreplace"))
        output_tail = one_line(printed[-300:])
        return f"the process ended with status {self._group.process.returncode}: {output_tail}".rstrip(": ")

    async def _drain(self, printed: asyncio.StreamReader) -> None:
        # What the agent prints may hold secrets, so it isn't passed on. Its end explains a crash.
        while chunk := await printed.read(65536):
            self._printed = (self._printed + chunk)[-8192:]


class ChildPool:
    """Children that have the same code loaded. They start on demand, and serve one caller at a time."""

    def __init__(self, *, python: str | None, paths: Sequence[Path], load: dict[str, Any]) -> None:
        self._python = python
        self._paths = paths
        self._load = load
        self._idle: list[Child] = []

    async def take(self) -> Child:
        """An idle child, or a new one."""
        while self._idle:
            child = self._idle.pop()
            if child.idle:
                return child
            await child.kill()
        return await Child.start(python=self._python, paths=self._paths, load=self._load)

    async def give_back(self, child: Child) -> None:
        """Keep the child for the next caller, or kill it if it is still busy."""
        if child.idle:
            self._idle.append(child)
        else:
            await child.kill()

    @contextlib.asynccontextmanager
    async def borrow(self) -> AsyncIterator[Child]:
        """A child for the length of a `with` block."""
        child = await self.take()
        try:
            yield child
        finally:
            await self.give_back(child)

    async def close(self) -> None:
        """End the idle children."""
        children = self._idle
        self._idle = []
        await asyncio.gather(*(child.close() for child in children))
