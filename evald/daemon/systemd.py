"""Reports the daemon's state to systemd, as sd_notify(3) describes."""

import os
import socket
import time

import structlog

log = structlog.get_logger()


class Systemd:
    """Sends notifications to systemd. Without NOTIFY_SOCKET it does nothing."""

    def __init__(self) -> None:
        """Removes its variables from the environment, so that no hook or agent can notify in the daemon's name."""
        self._address = os.environ.pop("NOTIFY_SOCKET", "")
        microseconds = os.environ.pop("WATCHDOG_USEC", "")
        watched_pid = os.environ.pop("WATCHDOG_PID", "")
        is_watched = microseconds.isdecimal() and watched_pid in ("", str(os.getpid()))
        # A third of the limit, so that one late ping doesn't end the daemon. Zero without a watchdog.
        self.ping_seconds = int(microseconds) / 3e6 if is_watched else 0

    def _send(self, *lines: str) -> None:
        if not self._address:
            return
        address = self._address
        if address.startswith("@"):
            # A socket in Linux's abstract namespace.
            address = "\0" + address[1:]
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                sender.settimeout(1)
                sender.sendto("\n".join(lines).encode(), address)
        except OSError as error:
            log.warning("systemd.unreachable", error=str(error))

    def ready(self, status: str) -> None:
        """Report that the start, or a reload, has ended."""
        self._send("READY=1", f"STATUS={status}")

    def reloading(self) -> None:
        """Report that a reload has begun."""
        self._send("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")

    def stopping(self) -> None:
        """Report that the drain has begun."""
        self._send("STOPPING=1", "STATUS=Draining")

    async def ping(self) -> None:
        """Reset the watchdog. It proves the event loop alive and not the database, which a restart wouldn't fix."""
        self._send("WATCHDOG=1")
