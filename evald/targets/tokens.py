"""Fetches a token for `auth`, by OAuth client credentials or from a command."""

import base64
import re
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Self
from urllib.parse import quote_plus, urlencode

from pydantic import BeforeValidator, Field, field_validator, model_validator

from evald import redact
from evald.concurrency import deadline
from evald.errors import NoVerdict, Refused, TimedOut, Transient, Unavailable
from evald.fields import ConfigModel, InvalidValue, NonEmptyStr, Seconds, Secret, Text, Texts
from evald.subprocesses.group import ProcessGroup

if TYPE_CHECKING:
    from evald.transport.http import HttpClient

# For a token that doesn't say when it expires. A 401 renews it sooner.
ASSUMED_LIFETIME_SECONDS = 300
LONGEST_MARGIN_SECONDS = 60
MAX_TOKEN_LENGTH = 2**16
TOKEN = re.compile(f"[!-~]{{1,{MAX_TOKEN_LENGTH}}}")
# How token endpoints turn down credentials that are wrong, or in the wrong place.
CLIENT_REFUSED = (400, 401, 403, 422)


def _as_list(argv: Any) -> Any:
    if isinstance(argv, str):
        raise InvalidValue("should be a list, as no shell reads it", "Write `[gcloud, auth, print-identity-token]`.")
    return argv


class Auth(ConfigModel):
    """Where a bearer token comes from: `token_url` with `client_id` and `client_secret`, or else `command`."""

    token_url: str | None = None
    """The OAuth token endpoint, which is asked for a token by the client credentials grant."""
    client_id: NonEmptyStr | None = None
    """The id of the OAuth client."""
    client_secret: Secret | None = None
    """Its secret. It is sent as HTTP Basic, or in the body if the endpoint refuses that."""
    scope: Texts = ()
    """The scope or scopes to ask for."""
    parameters: dict[str, Text] = Field(default_factory=dict)
    """More fields of the request for a token, such as `audience`."""
    command: Annotated[tuple[Text, ...], Field(min_length=1), BeforeValidator(_as_list)] | None = None
    """A program and its arguments, which prints a token. It runs with no shell, in the folder of evald.yaml."""
    timeout_seconds: Seconds = 30
    """How long it may take to get a token."""

    @field_validator("token_url")
    @classmethod
    def _is_a_url(cls, url: str | None) -> str | None:
        # A variable that isn't set is left as it was written, and is reported by its name.
        if url is not None and "${" not in url and not re.match(r"\s*https?://[^\s/]", url, re.IGNORECASE):
            raise InvalidValue("isn't an http:// or https:// URL", "Write it as https://host/path.")
        return url and url.strip()

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        needed = {"token_url": self.token_url, "client_id": self.client_id, "client_secret": self.client_secret}
        if self.command:
            if any(needed.values()) or self.scope or self.parameters:
                raise InvalidValue("has both `command` and keys of OAuth", "Keep one of the two.")
        elif missing := [f"`{key}`" for key, value in needed.items() if not value]:
            suggestion = "Write `{token_url, client_id, client_secret}`, or `{command: [./print-token.sh]}`."
            raise InvalidValue(f"needs {' and '.join(missing)}", suggestion)
        return self


@dataclass(frozen=True, slots=True)
class Token:
    """A bearer token, and when to replace it by `time.monotonic`."""

    value: str = field(repr=False)
    renew_at: float

    @property
    def header(self) -> dict[str, str]:
        """The header that carries it."""
        return {"Authorization": f"Bearer {self.value}"}


def usable_seconds(lifetime: float) -> float:
    """How long a token is used. The rest of its life lets the last request with it arrive."""
    return lifetime - min(lifetime / 3, LONGEST_MARGIN_SECONDS)


class _TokenRequest(NamedTuple):
    headers: dict[str, str]
    body: str


def _token_requests(auth: Auth) -> list[_TokenRequest]:
    """Each way in which token endpoints want a client's credentials. The first is the one that RFC 6749 requires."""
    from oauthlib.oauth2 import BackendApplicationClient

    client_id = auth.client_id or ""
    secret = auth.client_secret or ""
    client = BackendApplicationClient(client_id, scope=list(auth.scope) or None)
    more = urlencode(auth.parameters)
    form = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}

    def basic(login: str) -> _TokenRequest:
        encoded = base64.b64encode(login.encode()).decode()
        redact.register([encoded])
        return _TokenRequest(form | {"Authorization": f"Basic {encoded}"}, client.prepare_request_body(more))

    escaped = basic(f"{quote_plus(client_id)}:{quote_plus(secret)}")
    in_body = _TokenRequest(form, client.prepare_request_body(more, include_client_id=True, client_secret=secret))
    # Some endpoints don't undo the escaping that the RFC asks for.
    unescaped = basic(f"{client_id}:{secret}")
    return [escaped, in_body] if unescaped == escaped else [escaped, in_body, unescaped]


def _read_token_reply(body: bytes) -> tuple[str, float]:
    """The token and its lifetime. No message shows the reply, which may hold a token under another key."""
    from oauthlib.oauth2 import MissingTokenError, OAuth2Error
    from oauthlib.oauth2.rfc6749.parameters import parse_token_response

    try:
        reply = parse_token_response(body.decode("utf-8-sig"))
        lifetime = float(reply.get("expires_in", 0))
    except MissingTokenError:
        raise NoVerdict("its reply has no `access_token`") from None
    except OAuth2Error as error:
        raise NoVerdict(redact.one_line(str(error))) from None
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        raise NoVerdict("its reply isn't an OAuth token response") from None
    value = reply["access_token"]
    if not (isinstance(value, str) and TOKEN.fullmatch(value)):
        raise NoVerdict("its `access_token` is empty, or can't be sent in a header")
    return value, lifetime if lifetime > 0 else ASSUMED_LIFETIME_SECONDS


async def _printed_token(argv: tuple[str, ...], folder: Path) -> str:
    """The token that a command prints. No message shows its standard output, as a hook's would."""
    with tempfile.TemporaryFile() as nothing, tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        try:
            group = await ProcessGroup.start(*argv, cwd=folder, stdin=nothing, stdout=stdout, stderr=stderr)
        except (OSError, ValueError) as error:
            raise NoVerdict(f"it can't be started: {getattr(error, 'strerror', error)}") from None
        try:
            status = await group.process.wait()
        finally:
            await group.kill()
        stdout.seek(0)
        stderr.seek(0)
        printed = stdout.read(2 * MAX_TOKEN_LENGTH).decode(errors="replace").strip().removeprefix("Bearer ")
        complaint = stderr.read(2 * MAX_TOKEN_LENGTH).decode(errors="backslashreplace")
    if status:
        complaint = complaint.replace(printed, redact.MASK) if printed else complaint
        raise NoVerdict(f"exit status {status}: {redact.one_line(complaint)}".rstrip(": "))
    if not TOKEN.fullmatch(printed):
        raise NoVerdict("it should print the token and nothing else" if printed else "it printed nothing")
    return printed


class TokenSource:
    """Gets a new token each time that it is asked."""

    def __init__(self, auth: Auth, folder: Path) -> None:
        self._auth = auth
        self._folder = folder
        # The request that the token endpoint last accepted.
        self._accepted: _TokenRequest | None = None

    async def fetch(self, http: "HttpClient") -> Token:
        """A new token, which is masked from now on. Raises Unavailable, with a message that names `auth`."""
        auth = self._auth
        failed = f"`auth` got no token from its {'command' if auth.command else 'token endpoint'}"
        asked_at = time.monotonic()
        lifetime: float = ASSUMED_LIFETIME_SECONDS
        try:
            async with deadline(auth.timeout_seconds):
                if auth.command:
                    value = await _printed_token(auth.command, self._folder)
                else:
                    value, lifetime = _read_token_reply(await self._ask_endpoint(http))
        except (Transient, TimedOut) as fault:
            raise Transient(f"{failed}: {fault}", retry_after=getattr(fault, "retry_after", None)) from None
        except NoVerdict as fault:
            raise Unavailable(f"{failed}: {fault}") from None
        redact.register_expiring(value, source=auth.model_dump_json())
        return Token(value, asked_at + usable_seconds(lifetime))

    async def _ask_endpoint(self, http: "HttpClient") -> bytes:
        url = self._auth.token_url or ""
        refusals = []
        for request in [self._accepted] if self._accepted else _token_requests(self._auth):
            try:
                reply = await http.request("POST", url, headers=request.headers, body=request.body.encode())
            except Refused as refusal:
                self._accepted = None
                if refusal.status not in CLIENT_REFUSED:
                    raise
                refusals.append(str(refusal))
            else:
                self._accepted = request
                return reply
        # Only one of them may name the real cause, such as a wrong scope.
        raise NoVerdict("; then ".join(dict.fromkeys(refusals)))
