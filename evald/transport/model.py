"""Calls to OpenAI-compatible servers. Importing `openai` is slow, so only a run that needs it imports this."""

import json
import os
import ssl
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import httpx2
import openai

from evald import redact
from evald.errors import Refused, Transient, Unavailable
from evald.redact import one_line
from evald.subprocesses.child.provider_errors import provider_error_in
from evald.transport.credentials import default_key
from evald.transport.model_advice import advice_for
from evald.transport.replies import MAX_ERROR_CHARACTERS, fault_for, parse_reply, read_capped, status_fault
from evald.transport.routes import Route, route_to

OPENAI_URL = "https://api.openai.com/v1"
# Of the `openai` client's headers, these are all that another server gets.
PLAIN_HEADERS = ("accept", "content-type", "user-agent")
CONNECTION_ERRORS = (httpx2.HTTPError, aiohttp.ClientError, OSError)


def _uses_openai_variables(url: str | None) -> bool:
    """The OPENAI_* variables are for OpenAI, or for OPENAI_BASE_URL. Any other server gets none of them."""
    if not url or url == os.environ.get("OPENAI_BASE_URL"):
        return True
    parts = urlsplit(url)
    return parts.scheme == "https" and parts.netloc == urlsplit(OPENAI_URL).netloc


def _unsendable(error: Exception) -> Unavailable:
    return Unavailable(f"the request can't be sent: {one_line(str(error))}")


def http_client_for(route: Route) -> httpx2.AsyncClient:
    """A client that takes this route, and reads no variable itself. It has no time limit, and follows no redirect."""
    return openai.DefaultAioHttpClient(
        timeout=None,
        trust_env=False,
        proxy=route.proxy_url,
        # An empty context trusts no one, and spares plain HTTP the loading of certificates.
        verify=route.tls or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        follow_redirects=False,
        limits=httpx2.Limits(max_connections=1024, keepalive_expiry=5),
    )


def _raise_reported_error(reply: Any) -> None:
    """Gateways put a provider's error inside an HTTP 200. One that comes with output is left to the reply's reader."""
    if not isinstance(reply, dict) or not reply.get("error") or reply.get("choices") or reply.get("output"):
        return
    if error := provider_error_in(reply):
        message = f"the provider reported an error: {one_line(str(error), MAX_ERROR_CHARACTERS)}"
        raise fault_for(error.status or HTTPStatus.BAD_GATEWAY.value, message, {}, error)


class _ModelConnection:
    """The `openai` client works out the address and the headers, and its aiohttp client carries the requests."""

    def __init__(self, url: str, key: str | None, headers: Mapping[str, str], *, with_openai_headers: bool) -> None:
        self._route = route_to(url)
        self._http = http_client_for(self._route)
        client = openai.AsyncOpenAI(base_url=url, api_key=key or "none", http_client=self._http)
        self._base_url = client.base_url
        self._urls: dict[str, httpx2.URL] = {}
        self._headers = {"authorization": f"Bearer {key}"} if key else {}
        for name, value in client.default_headers.items():
            if isinstance(value, str) and (with_openai_headers or name.lower() in PLAIN_HEADERS):
                self._headers[name.lower()] = value
        self._headers |= {name.lower(): value for name, value in headers.items()}

    def _url(self, path: str) -> httpx2.URL:
        if path not in self._urls:
            base, mark, query = self._base_url.raw_path.partition(b"?")
            whole = base.rstrip(b"/") + path.encode() + mark + query
            self._urls[path] = self._base_url.copy_with(raw_path=whole)
        return self._urls[path]

    async def post(self, path: str, body: dict[str, Any]) -> bytes:
        try:
            request = httpx2.Request("POST", self._url(path), headers=self._headers, content=json.dumps(body).encode())
            response = await self._http.send(request, stream=True)
            try:
                reply = await read_capped(response.aiter_bytes())
            finally:
                await response.aclose()
        except CONNECTION_ERRORS as error:
            raise Transient(self._route.describe_failure(error.__cause__ or error)) from None
        except ValueError as error:
            raise _unsendable(error) from None
        if not response.is_success:
            raise status_fault(response.status_code, reply, response.headers, note=self._route.proxy_note)
        return reply

    async def close(self) -> None:
        await self._http.aclose()


class ModelClient:
    """Posts JSON to one OpenAI-compatible server, and returns the JSON of its replies.

    The `openai` client's own request methods aren't used: even its untyped `post` takes over twice the CPU time.
    """

    def __init__(
        self, *, url: str | None, api_key: str | None, headers: Mapping[str, str] | None = None, is_judge: bool = False
    ) -> None:
        """Bad settings don't raise here. They fail each request, so that a run reports them as its cases' errors."""
        self._connection: _ModelConnection | None = None
        self._problem = ""
        self._is_judge = is_judge
        try:
            self._connection = self._connect(url, api_key, headers or {})
        except Unavailable as error:
            self._problem = str(error)
        except (ValueError, httpx2.InvalidURL) as error:
            self._problem = str(_unsendable(error))

    @staticmethod
    def _connect(url: str | None, key: str | None, headers: Mapping[str, str]) -> _ModelConnection:
        uses_openai_variables = _uses_openai_variables(url)
        has_own_login = any(name.lower() == "authorization" for name in headers)
        if not key and not has_own_login and uses_openai_variables:
            key = default_key("OPENAI_API_KEY")
        redact.register([key])
        if not key and not has_own_login and not url:
            raise Unavailable("no API key: set OPENAI_API_KEY, or `api_key` in the config")
        url = url or os.environ.get("OPENAI_BASE_URL") or OPENAI_URL
        return _ModelConnection(url, key, headers, with_openai_headers=uses_openai_variables)

    async def post(self, path: str, body: dict[str, Any]) -> Any:
        """POST to a path under the server's URL. Raises NoVerdict for anything but a 2xx reply in JSON."""
        if self._connection is None:
            raise Unavailable(self._problem)
        try:
            reply = parse_reply(await self._connection.post(path, body))
            _raise_reported_error(reply)
        except Refused as refusal:
            if advice := advice_for(refusal, path, body, is_judge=self._is_judge):
                raise Refused(f"{refusal} ({advice})", status=refusal.status) from None
            raise
        return reply

    async def close(self) -> None:
        """Close the connections."""
        if self._connection:
            await self._connection.close()
