"""One request to a channel's URL."""

import json
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlencode, urlsplit


@dataclass(frozen=True, slots=True)
class ChannelRequest:
    body: bytes
    headers: dict[str, str] = field(default_factory=dict)
    query: dict[str, str] = field(default_factory=dict)
    # In place of the channel's own.
    url: str | None = None

    def address(self, url: str) -> str:
        """The URL's own query stays as it is spelled, because it may be signed."""
        url = self.url or url
        if not self.query:
            return url
        parts = urlsplit(url)
        kept = [pair for pair in parts.query.split("&") if pair and pair.partition("=")[0] not in self.query]
        return parts._replace(query="&".join([*kept, urlencode(self.query)])).geturl()


def json_bytes(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
