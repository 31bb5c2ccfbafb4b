"""Every HTTP request that isn't a model call."""

import functools
import json
from collections.abc import Mapping
from typing import Any, Self
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from evald import __version__
from evald.errors import Transient, Unavailable
from evald.redact import one_line
from evald.transport.replies import read_capped, status_fault


@functools.lru_cache(maxsize=256)
def _proxy_for(scheme: str, netloc: str) -> str | None:
    # aiohttp's trust_env looks this up in a thread on every request, and would also send ~/.netrc's passwords.
    return None if proxy_bypass(netloc.rpartition("@")[2]) else getproxies().get(scheme)


class HttpClient:
    """One connection pool. Callers bound their own concurrency and time."""

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=None),
            # A cookie would carry one trial's session into the next.
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": f"evald/{__version__}"},
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def request(
        self, method: str, url: str, *, headers: Mapping[str, str] | None = None, body: bytes | None = None
    ) -> bytes:
        """The body of a 2xx reply. Anything else raises, with a message that leaves the URL's path out."""
        try:
            parts = urlsplit(url)
            async with self._session.request(
                method,
                url,
                headers=headers,
                data=body,
                # aiohttp would carry any header but Authorization along to another host.
                allow_redirects=method == "GET" and not headers,
                proxy=_proxy_for(parts.scheme, parts.netloc),
            ) as response:
                reply = await read_capped(response.content.iter_any())
        except aiohttp.ClientResponseError as error:
            raise Transient(f"the reply isn't valid HTTP: {one_line(error.message) or type(error).__name__}") from None
        except aiohttp.InvalidURL:
            raise Unavailable("the URL isn't valid") from None
        except (aiohttp.ClientError, OSError) as error:
            raise Transient(f"connection failed: {one_line(str(error)) or type(error).__name__}") from None
        except ValueError as error:
            raise Unavailable(f"the request can't be sent: {one_line(str(error))}") from None
        if not 200 <= response.status < 300:
            raise status_fault(response.status, reply, response.headers.get("Retry-After"))
        return reply

    async def post_json(self, url: str, value: Any, *, headers: Mapping[str, str] | None = None) -> bytes:
        headers = dict(headers or {})
        if not any(name.lower() == "content-type" for name in headers):
            headers["Content-Type"] = "application/json"
        return await self.request("POST", url, headers=headers, body=json.dumps(value).encode())
