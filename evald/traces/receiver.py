"""The ports that this process receives spans on. Each is open for as long as a run uses it."""

import asyncio
import errno
import logging
import socket
import threading
from concurrent.futures import Future
from dataclasses import dataclass, replace

from aiohttp import web

from evald.addresses import DEFAULT_HOST, ListenAddress, is_loopback, parse_address
from evald.errors import NoVerdict
from evald.traces.access import tokens_for
from evald.traces.config import TracesConfig
from evald.traces.endpoint import answer
from evald.traces.inbox import Inbox

SHUTDOWN_SECONDS = 0.1

# aiohttp logs a traceback for each client that doesn't speak HTTP/1, such as an exporter that uses gRPC.
_server_log = logging.getLogger(__name__)
_server_log.disabled = True


class _Receiver:
    """Serves one port from a thread of its own, because runs on several event loops may share it."""

    def __init__(self, listener: socket.socket) -> None:
        self.inbox = Inbox()
        # One entry for each lease.
        self.tokens: list[frozenset[str]] = []
        self._stop: Future[None] = Future()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(listener)), name="traces", daemon=True)
        self._thread.start()

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        return await answer(request, self.inbox, list(self.tokens))

    async def _serve(self, listener: socket.socket) -> None:
        server = web.Server(self._answer, logger=_server_log, access_log=None, auto_decompress=False)
        runner = web.ServerRunner(server, shutdown_timeout=SHUTDOWN_SECONDS)
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            await asyncio.wrap_future(self._stop)
        finally:
            await runner.cleanup()

    def close(self) -> None:
        """Return when the port is free."""
        self._stop.set_result(None)
        self._thread.join()


_receivers: dict[ListenAddress, _Receiver] = {}
_receivers_lock = threading.Lock()


def _listen(address: ListenAddress) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        return socket.create_server((address.host, address.port), family=family)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            reason = f"{error.strerror}. Change `traces.listen`"
        elif own := next((each for each in _receivers if each.port == address.port), None):
            reason = f"another target has the port, as {own}. Give both the same `traces.listen`"
        else:
            reason = (
                "the port is in use by another process, such as another evald or a collector. "
                "Stop that one, or change `traces.listen`"
            )
        raise NoVerdict(f"can't receive traces on {address}: {reason}") from None


@dataclass(frozen=True, slots=True)
class Lease:
    """One target's use of a receiver, for one run."""

    address: ListenAddress
    inbox: Inbox
    tokens: frozenset[str]

    def release(self) -> None:
        """End it, and close the port if it was the last. That blocks for a moment."""
        with _receivers_lock:
            receiver = _receivers[self.address]
            receiver.tokens.remove(self.tokens)
            if not receiver.tokens:
                del _receivers[self.address]
                receiver.close()


def lease_receiver(config: TracesConfig) -> Lease:
    """Start receiving at the address, unless this process already does. Raises NoVerdict if it can't."""
    address = parse_address(config.listen)
    if address is None:
        raise NoVerdict(f"`traces.listen` should be host:port, not {config.listen}")
    if address.host == "localhost":
        address = replace(address, host=DEFAULT_HOST)
    tokens = tokens_for(config.token)
    if not tokens and not is_loopback(address.host):
        raise NoVerdict(f"`traces.listen` is {address}, which others can reach. Set `traces.token` or EVALD_API_TOKEN")
    with _receivers_lock:
        if address not in _receivers:
            _receivers[address] = _Receiver(_listen(address))
        receiver = _receivers[address]
        receiver.tokens.append(tokens)
    return Lease(address, receiver.inbox, tokens)
