"""Serves the web app from a thread of its own.

On the main thread uvicorn takes SIGTERM for itself, and stops answering at once. On any other it leaves signals
alone, so the daemon keeps answering while it drains.
"""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor

import anyio.to_thread
import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send

from evald.config.settings import Settings, is_loopback
from evald.errors import EvaldError
from evald.web.app import create_app
from evald.web.context import AppContext

# Fewer than the database has connections, so that no number of requests can keep a run from storing its trials.
REQUEST_THREADS = 6
PROBE_PATHS = ("/healthz", "/readyz")


def listen(settings: Settings) -> socket.socket:
    """Open the daemon's port. Raises EvaldError if that fails, or would expose an API that has no token."""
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


class _ProbesWaitForDaemon:
    """Answers a health probe only after the daemon's event loop has responded, so that a hung daemon fails it."""

    def __init__(self, app: ASGIApp, daemon_loop: asyncio.AbstractEventLoop) -> None:
        self._app = app
        self._daemon_loop = daemon_loop

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The path of EVALD_URL may come before it.
        if scope["path"].endswith(PROBE_PATHS):
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(asyncio.sleep(0), self._daemon_loop))
        await self._app(scope, receive, send)


async def _serve(server: uvicorn.Server, listener: socket.socket) -> None:
    # Each event loop has a limiter of its own.
    anyio.to_thread.current_default_thread_limiter().total_tokens = REQUEST_THREADS
    await server.serve([listener])


@contextlib.asynccontextmanager
async def serving(service: AppContext, listener: socket.socket) -> AsyncIterator[None]:
    """Serve the API and the pages on the listener until the block ends."""
    daemon_loop = asyncio.get_running_loop()
    app = _ProbesWaitForDaemon(create_app(service), daemon_loop)
    config = uvicorn.Config(
        app, log_config=None, access_log=False, lifespan="off", ws="none", timeout_graceful_shutdown=2
    )
    server = uvicorn.Server(config)
    with ThreadPoolExecutor(1, thread_name_prefix="web") as thread:
        stopped = daemon_loop.run_in_executor(thread, asyncio.run, _serve(server, listener))
        try:
            yield
        finally:
            server.should_exit = True
            await stopped
