"""Who may send spans. The rules are those of the API, without its cookie."""

import hmac
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from evald.addresses import is_loopback


class Rejected(Exception):
    """A request that the receiver answers with this HTTP status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(slots=True)
class _ApiSettings:
    token: str | None = None
    public_host: str | None = None


# Like the ports, these belong to the process and not to a run.
_api = _ApiSettings()


def follow_api(*, token: str | None, public_url: str | None) -> None:
    """Give this process's receivers the API's token, and the name that it is reached by."""
    _api.token = token
    _api.public_host = urlsplit(public_url or "").hostname


def tokens_for(own_token: str | None) -> frozenset[str]:
    """The tokens that a target's exporter may send. If there are none, it needs none."""
    return frozenset(filter(None, (_api.token, own_token)))


def _has_bearer(headers: Mapping[str, str], tokens: Collection[str]) -> bool:
    scheme, _, given = headers.get("Authorization", "").partition(" ")
    sent = given.strip().encode(errors="replace")
    matches = [hmac.compare_digest(sent, token.encode(errors="replace")) for token in tokens]
    return scheme.lower() == "bearer" and any(matches)


def _is_own_host(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return False
    return is_loopback(name) or name == _api.public_host


def check_access(headers: Mapping[str, str], tokens_by_target: Collection[frozenset[str]]) -> None:
    """Raise Rejected unless one of the targets that share a receiver allows the request."""
    if any(_has_bearer(headers, tokens) for tokens in tokens_by_target):
        return
    if all(tokens_by_target):
        raise Rejected(401, "send `traces.token` or EVALD_API_TOKEN as `Authorization: Bearer`")
    # Another site may have pointed its own name at 127.0.0.1.
    if not _is_own_host(headers.get("Host", "")):
        raise Rejected(403, "the request's Host is neither loopback nor that of EVALD_URL")
    # The receiver serves no page, so every page is another site's.
    if "Origin" in headers or headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
        raise Rejected(403, "a request from a web page needs a token")
