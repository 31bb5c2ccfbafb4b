"""Keeps a copy of the child, which the user's code forked, from carrying on as if it were the child."""

from __future__ import annotations

import contextlib
import os
import sys

_ORIGINAL_PID = os.getpid()


def is_forked_copy() -> bool:
    """Whether this process is a copy of the one that evald started."""
    return os.getpid() != _ORIGINAL_PID


def end_if_forked(error: BaseException | None) -> None:
    """End this process if it is a copy that has come back out of the user's code, with that error or none."""
    if not is_forked_copy():
        return
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    status = error.code if isinstance(error, SystemExit) else error and 1
    os._exit(status if isinstance(status, int) else int(status is not None))
