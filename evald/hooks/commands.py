"""Runs a user's command, with no shell."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from evald.errors import NoVerdict
from evald.redact import one_line, sanitize
from evald.subprocesses.group import ProcessGroup

OUTPUT_TAIL_BYTES = 8192
MAX_PRINTED_BYTES = 2**20


async def _start(argv: Sequence[str], folder: Path, facts: Mapping[str, str], **streams: IO[bytes]) -> ProcessGroup:
    environment = os.environ | {f"EVALD_{name.upper()}": value for name, value in facts.items()}
    try:
        return await ProcessGroup.start(*argv, cwd=folder, env=environment, **streams)
    except (OSError, ValueError) as error:
        raise NoVerdict(f"it can't be started: {getattr(error, 'strerror', error)}") from None


def _tail(output: IO[bytes]) -> str:
    size = output.seek(0, os.SEEK_END)
    output.seek(max(size - OUTPUT_TAIL_BYTES, 0))
    printed = sanitize(output.read().decode(errors="backslashreplace"))
    return one_line(printed[-200:])


async def run_step(argv: Sequence[str], folder: Path, facts: Mapping[str, str]) -> None:
    """Run a setup or a teardown. What it starts lives on. Raises NoVerdict unless its exit status is 0."""
    # A file, because a server that the hook leaves running would hold a pipe open for ever.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as nothing:
        group = await _start(argv, folder, facts, stdin=nothing, stdout=output, stderr=output)
        try:
            status = await group.process.wait()
        except BaseException:
            await group.kill()
            raise
        await group.release()
        if status:
            raise NoVerdict(f"exit status {status}: {_tail(output)}".rstrip(": "))


async def run_with_input(argv: Sequence[str], folder: Path, facts: Mapping[str, str], given: bytes) -> bytes:
    """Run a command with this standard input, and return what it printed. Raises NoVerdict unless it exits with 0."""
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        stdin.write(given)
        stdin.seek(0)
        group = await _start(argv, folder, facts, stdin=stdin, stdout=stdout, stderr=stderr)
        try:
            status = await group.process.wait()
        finally:
            await group.kill()
        if status:
            raise NoVerdict(f"exit status {status}: {_tail(stderr) or _tail(stdout)}".rstrip(": "))
        if stdout.seek(0, os.SEEK_END) > MAX_PRINTED_BYTES:
            raise NoVerdict(f"it printed more than the limit of {MAX_PRINTED_BYTES >> 20} MB")
        stdout.seek(0)
        return stdout.read()
