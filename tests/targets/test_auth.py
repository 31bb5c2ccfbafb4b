"""The key `auth`, on the `agentos` target."""

import asyncio
import base64
import time
from urllib.parse import parse_qsl, unquote_plus

import pytest
from pydantic import ValidationError

from evald import redact
from evald.errors import Refused, Transient, Unavailable
from evald.targets.identity import look_up_identity
from evald.targets.tokens import usable_seconds
from tests.support.servers import Reply, in_turn
from tests.support.workspace import case
from tests.targets.asking import ask, attempt, config_of, in_target_context, with_target

SECRET = "s3cret+/:x y"


def login_in_basic(request):
    return base64.b64decode(request.headers.get("authorization", "").removeprefix("Basic ")).decode()


def login_in_escaped_basic(request):
    return ":".join(map(unquote_plus, login_in_basic(request).split(":")))


def login_in_body(request):
    form = dict(parse_qsl(request.body.decode()))
    return f"{form.get('client_id')}:{form.get('client_secret')}"


class Guarded:
    """A token endpoint, and an agent that takes its tokens and repeats the header that it got."""

    def __init__(self, new_server):
        self.read_login = login_in_escaped_basic
        self.lifetime = 3600
        self.expiry = {}
        self.issued = 0
        self.answered = []
        self.endpoint = new_server(self.issue)
        self.agent = new_server(self.answer)

    def issue(self, request):
        if self.read_login(request) != f"evald:{SECRET}":
            return Reply({"error": "invalid_client"}, 401)
        self.issued += 1
        token = f"a-token-that-expires-{self.issued}"
        self.expiry[token] = time.monotonic() + self.lifetime
        return {"access_token": token, "token_type": "bearer", "expires_in": self.lifetime, "scope": "other"}

    def answer(self, request):
        header = request.headers.get("authorization", "")
        if self.expiry.get(header.removeprefix("Bearer "), 0) < time.monotonic():
            return Reply({"detail": "expired"}, 401)
        self.answered.append(dict(parse_qsl(request.body.decode())).get("message"))
        if self.answered[-1] == "revoke":
            self.expiry.clear()
        return {"run_id": "1", "status": "COMPLETED", "content": header, "model": "m"}

    def keys(self, **auth):
        oauth = {"token_url": self.endpoint.url, "client_id": "evald", "client_secret": SECRET}
        return self.keys_with(oauth | auth)

    def keys_with(self, auth):
        return {"type": "agentos", "url": self.agent.url, "team": "a", "auth": auth}


@pytest.fixture
def guarded(new_server):
    return Guarded(new_server)


def side_by_side(keys, count):
    async def work(target):
        return await asyncio.gather(*(attempt(target, "hi") for _ in range(count)), return_exceptions=True)

    return with_target(keys, work)


def test_trials_side_by_side_share_one_token(guarded):
    replies = side_by_side(guarded.keys(scope=["chat", "read"], parameters={"audience": "a b"}), 20)

    assert {reply.output for reply in replies} == {"Bearer a-token-that-expires-1"}
    (request,) = guarded.endpoint.requests
    form = {"grant_type": "client_credentials", "scope": "chat read", "audience": "a b"}
    assert dict(parse_qsl(request.body.decode())) == form


def test_trials_side_by_side_share_one_failure(guarded):
    guarded.endpoint.script = Reply(b"down", 503, {"Retry-After": "7"})

    faults = side_by_side(guarded.keys(), 20)

    message = "`auth` got no token from its token endpoint: HTTP 503: down"
    assert {(type(fault), str(fault), fault.retry_after) for fault in faults} == {(Transient, message, 7)}
    assert (len(guarded.endpoint.requests), guarded.agent.requests) == (1, [])


@pytest.mark.parametrize(("reads", "requests"), [(login_in_escaped_basic, 2), (login_in_body, 3), (login_in_basic, 4)])
def test_the_secret_goes_where_the_endpoint_looks_for_it(guarded, reads, requests):
    guarded.read_login = reads

    assert ask(guarded.keys(), "revoke", "hi").output.endswith("-2")
    assert len(guarded.endpoint.requests) == requests


def test_a_token_is_replaced_before_it_expires(guarded):
    guarded.lifetime = 1

    async def until_replaced(target):
        while guarded.issued < 2:
            await attempt(target, "hi")

    with_target(guarded.keys(), until_replaced)

    assert len(guarded.agent.requests) == len(guarded.answered) > 1
    assert [usable_seconds(lifetime) for lifetime in (3, 3600)] == [2, 3540]


def test_a_401_costs_no_attempt_repeats_no_turn_and_no_token_is_stored(workspace, guarded):
    workspace.configure(guarded.keys())
    turns = [{"input": "revoke"}, {"input": "go on"}]
    workspace.suite([{"name": "a", "turns": turns, "output": {"contains": "Bearer"}}], retry={"attempts": 1})

    result = workspace.run().only

    assert (result["status"], result["attempts"], result["output"]) == ("pass", 1, "Bearer [redacted]")
    assert guarded.answered == ["revoke", "go on"]
    stored = b"".join(file.read_bytes() for file in (workspace.folder / ".evald").glob("evald.db*"))
    assert b"a-token-that" not in stored
    assert b"s3cret" not in stored


@pytest.mark.parametrize(("status", "requests", "message"), [(401, 2, "also with a new token"), (403, 1, "HTTP 403")])
def test_only_a_401_is_sent_again_and_only_once(guarded, status, requests, message):
    guarded.agent.script = Reply(b"no", status)

    with pytest.raises(Refused, match=message):
        ask(guarded.keys(), "hi")

    assert len(guarded.agent.requests) == guarded.issued == requests


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Reply({"error": "invalid_scope"}, 400), "HTTP 400: invalid_scope"),
        (Reply(b"", 404), "HTTP 404"),
        ({"error": "invalid_client", "error_description": "Who?"}, "(invalid_client) Who?"),
        ({"accessToken": "under-another-key"}, "its reply has no `access_token`"),
        (b"<html>", "its reply has no `access_token`"),
        (b"7", "its reply isn't an OAuth token response"),
        ({"access_token": "a\r\nb"}, "its `access_token` is empty, or can't be sent in a header"),
    ],
)
def test_a_failure_of_the_token_endpoint_says_so(guarded, reply, cause):
    guarded.endpoint.script = reply

    with pytest.raises(Unavailable) as raised:
        ask(guarded.keys(), "hi")

    assert str(raised.value) == f"`auth` got no token from its token endpoint: {cause}"
    assert not isinstance(raised.value, Transient)


def test_a_token_endpoint_that_is_down_or_hangs_is_asked_again(workspace, guarded):
    scripts = in_turn(lambda _: Reply(b"", 503), guarded.endpoint.hang, guarded.issue)
    guarded.endpoint.script = lambda request: scripts(request)(request)
    workspace.configure(guarded.keys(timeout_seconds=1))
    workspace.suite([case("a", expected_tool_calls=[], output={"contains": "Bearer"})])

    result = workspace.run().only

    assert (result["status"], result["attempts"]) == ("pass", 3)


def test_a_command_prints_the_token_from_the_folder_of_the_config(guarded, tmp_path):
    (tmp_path / "token").write_text("Bearer printed-by-a-command\n")
    guarded.expiry["printed-by-a-command"] = float("inf")

    reply = ask(guarded.keys_with({"command": ["cat", "token"]}), "hi", folder=tmp_path)

    assert redact.mask(reply.output) == "Bearer [redacted]"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["sh", "-c", "echo half-a-token; echo log in, half-a-token >&2; exit 3"], "exit status 3: log in, [redacted]"),
        (["sh", "-c", "echo Logged in.; echo the-token"], "it should print the token and nothing else"),
        (["true"], "it printed nothing"),
        (["./missing"], "it can't be started: No such file or directory"),
    ],
)
def test_a_failure_of_the_command_says_so_without_what_it_printed(guarded, command, cause):
    with pytest.raises(Unavailable) as raised:
        ask(guarded.keys_with({"command": command}), "hi")

    assert str(raised.value) == f"`auth` got no token from its command: {cause}"


def test_the_token_goes_to_a_version_url_on_the_targets_own_server_alone(guarded, new_server):
    other = new_server(b"v1")

    def identity(url):
        target = config_of(guarded.keys() | {"version_url": url})
        return in_target_context(lambda context: look_up_identity(target, context, "version_url"))

    assert (identity(f"{guarded.agent.url}/version"), identity(other.url)) == ("m", "v1")
    assert "authorization" not in other.requests[0].headers


def test_a_new_secret_is_the_same_target(guarded):
    stored = config_of(guarded.keys()).stored_form()

    assert config_of(guarded.keys(client_secret="new")).stored_form() == stored
    assert config_of(guarded.keys(scope="admin")).stored_form() != stored


def test_old_tokens_are_forgotten_but_not_those_of_another_source_or_a_lasting_secret():
    redact.register(["short-lived-0001"])
    redact.register_expiring("long-lived-token", source="slow")

    for number in range(1000):
        redact.register_expiring(f"short-lived-{number:04}", source="fast")

    masked = [number for number in range(1000) if redact.mask(f"short-lived-{number:04}") == redact.MASK]
    assert masked == [1, *range(1000 - redact.RECENT_TOKENS, 1000)]
    assert redact.mask("long-lived-token") == redact.MASK


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"auth": {"token_url": "https://id.test"}}, "needs `client_id` and `client_secret`"),
        ({"auth": {"command": ["x"], "scope": "chat"}}, "has both `command` and keys of OAuth"),
        ({"auth": {"command": "gcloud auth"}}, "should be a list"),
        ({"auth": {"token_url": "id.test/token"}}, "isn't an http:// or https:// URL"),
        ({"token": "a-fixed-key"}, "has both `token` and `auth`"),
        ({"headers": {"authorization": "x"}}, "has both `auth` and an `Authorization` header"),
    ],
)
def test_a_config_that_cannot_work_is_refused(keys, message):
    with pytest.raises(ValidationError, match=message):
        config_of({"type": "agentos", "url": "http://os.test", "agent": "a", "auth": {"command": ["x"]}} | keys)
