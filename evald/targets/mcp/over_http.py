"""An MCP server at a URL."""

import contextlib
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from evald.errors import NoVerdict, Transient
from evald.targets.mcp.channel import TOO_LARGE, Channel
from evald.targets.mcp.config import McpServerConfig
from evald.transport.openai_client import CONNECTION_ERRORS, http_client_for
from evald.transport.replies import MAX_REPLY_BYTES, read_capped, status_fault
from evald.transport.routes import Route, route_to


class HttpChannel(Channel, httpx2.AsyncBaseTransport):
    """The SDK's requests pass through here, so that they take the route of all of evald's requests."""

    def __init__(self, config: McpServerConfig) -> None:
        self._url = config.url or ""
        self._headers = config.headers
        self._is_sse = urlsplit(self._url).path.rstrip("/").endswith("/sse")

    def _sdk_client(self, *_: Any, **__: Any) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(transport=self, headers=self._headers, timeout=None, trust_env=False)

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[Any]:
        self._route: Route = route_to(self._url)
        async with contextlib.AsyncExitStack() as stack:
            self._http = await stack.enter_async_context(http_client_for(self._route))
            if self._is_sse:
                transport = sse_client(self._url, httpx_client_factory=self._sdk_client, max_sse_event_size=None)
            else:
                client = await stack.enter_async_context(self._sdk_client())
                transport = streamable_http_client(self._url, http_client=client, max_sse_event_size=None)
            yield await stack.enter_async_context(transport)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        # Streamable HTTP also asks for a stream of notifications, and ends its session. A server may refuse both.
        matters = request.method == "POST" or self._is_sse
        with self._noting_faults(matters):
            response = await self._http.send(request, stream=True)
        # The body is passed on decompressed, as that is the size which counts.
        headers = [(k, v) for k, v in response.headers.multi_items() if k not in ("content-encoding", "content-length")]
        body = _Body(self._chunks(response, matters), response)
        if response.is_success:
            self.fault = None if matters else self.fault
            return httpx2.Response(response.status_code, headers=headers, stream=body)
        async with contextlib.aclosing(body):
            content = await read_capped(body)
        # With HTTP 400 a server may pass on its objection to a call, which is the call's own error.
        if matters and not (response.status_code == 400 and b'"jsonrpc"' in content):
            self.fault = status_fault(response.status_code, content, response.headers, note=self._route.proxy_note)
        return httpx2.Response(response.status_code, headers=headers, content=content)

    @contextlib.contextmanager
    def _noting_faults(self, matters: bool) -> Iterator[None]:
        try:
            yield
        except (*CONNECTION_ERRORS, NoVerdict) as error:
            if matters and isinstance(error, NoVerdict):
                self.fault = error
            elif matters:
                self.fault = Transient(self._route.describe_failure(error.__cause__ or error))
            raise

    async def _chunks(self, response: httpx2.Response, matters: bool) -> AsyncIterator[bytes]:
        size = 0
        with self._noting_faults(matters):
            async for chunk in response.aiter_bytes():
                size += len(chunk)
                if size > MAX_REPLY_BYTES:
                    raise NoVerdict(TOO_LARGE)
                yield chunk


class _Body(httpx2.AsyncByteStream):
    """The chunks of a reply, which is closed with them."""

    def __init__(self, chunks: AsyncIterator[bytes], response: httpx2.Response) -> None:
        self._chunks = chunks
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._chunks:
            yield chunk

    async def aclose(self) -> None:
        await self._response.aclose()
