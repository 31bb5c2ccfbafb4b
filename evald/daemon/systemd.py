"""Tells systemd how the daemon is doing, as sd_notify(3) describes. Without NOTIFY_SOCKET it does nothing."""

import os
import socket
import time

import structlog

log = structlog.get_logger()


class Systemd:
    def __init__(self) -> None:
        """Takes its variables out of the environment, so that no hook or agent speaks for the daemon."""
        self._address = os.environ.pop("NOTIFY_SOCKET", "")
        microseconds, watched = os.environ.pop("WATCHDOG_USEC", ""), os.environ.pop("WATCHDOG_PID", "")
        is_watched = microseconds.isdecimal() and watched in ("", str(os.getpid()))
        # A third of the limit, so that one late ping doesn't end the daemon. Zero without a watchdog.
        self.ping_seconds = int(microseconds) / 3e6 if is_watched else 0

    def _send(self, *lines: str) -> None:
        if not self._address:
            return
        address = "\0" + self._address[1:] if self._address.startswith("@") else self._address
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                sender.settimeout(1)
                sender.sendto("\n".join(lines).encode(), address)
        except OSError as error:
            log.warning("systemd.unreachable", error=str(error))

    def ready(self, status: str) -> None:
        self._send("READY=1", f"STATUS={status}")

    def reloading(self) -> None:
        self._send("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")

    def stopping(self) -> None:
        self._send("STOPPING=1", "STATUS=Draining")

    async def ping(self) -> None:
        """From the event loop, whose hanging a restart fixes. It doesn't fix an outage of the database."""
        self._send("WATCHDOG=1")
