"""Serves the web app inside the daemon's event loop."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Iterator

import anyio.to_thread
import uvicorn

from evald.config.settings import Settings, is_loopback
from evald.errors import EvaldError
from evald.web.app import create_app
from evald.web.context import AppContext

# Fewer than the database has connections, so that no number of requests can keep a run from storing its trials.
REQUEST_THREADS = 6


def listen(settings: Settings) -> socket.socket:
    if not settings.api_token and not is_loopback(settings.host):
        raise EvaldError(f"EVALD_LISTEN is {settings.host}, which others can reach. Set EVALD_API_TOKEN too.")
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=1024)
    except OSError as error:
        message = (
            f"Can't listen on {settings.host}:{settings.port}: {error.strerror}. Set EVALD_LISTEN to another address."
        )
        raise EvaldError(message) from None
    # asyncio sets this only on sockets made with IPPROTO_TCP. Without it, a kept connection waits 40 ms per reply.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class _Server(uvicorn.Server):
    async def main_loop(self) -> None:
        # uvicorn wakes ten times a second, to refresh its Date header and see whether it should stop.
        while not await self.on_tick(0):  # noqa: ASYNC110
            await asyncio.sleep(0.5)

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The daemon handles them, and keeps answering while it drains.


@contextlib.asynccontextmanager
async def serving(service: AppContext, listener: socket.socket) -> AsyncIterator[None]:
    anyio.to_thread.current_default_thread_limiter().total_tokens = REQUEST_THREADS
    config = uvicorn.Config(
        create_app(service), log_config=None, access_log=False, lifespan="off", ws="none", timeout_graceful_shutdown=2
    )
    server = _Server(config)
    task = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await task
