import asyncio
import contextlib
import json

import httpx2
import pytest

from evald.errors import Transient, Unavailable
from evald.targets.mcp.config import McpServerConfig
from evald.targets.mcp.over_http import HttpChannel
from evald.transport.http import HttpClient
from evald.transport.model import ModelClient
from evald.transport.routes import route_to
from tests.support.servers import Reply, answer, completion, in_turn
from tests.support.waiting import free_port
from tests.targets.asking import with_target
from tests.targets.test_mcp import json_server

OK = completion("ok")


async def post_as_target(url):
    async with HttpClient() as http:
        return json.loads(await http.post_json(url, {}))


async def post_as_model(url):
    client = ModelClient(url=url, api_key="a-key-for-tests")
    try:
        return await client.post("/chat/completions", {})
    finally:
        await client.close()


async def get(url):
    async with HttpClient() as http:
        return json.loads(await http.request("GET", url))


async def post_as_mcp(url):
    """One request, as the SDK would make it."""
    channel = HttpChannel(McpServerConfig(url=url))
    async with channel.streams(), httpx2.AsyncClient(transport=channel) as sdks_client:
        with contextlib.suppress(Exception):
            reply = await sdks_client.post(url, json={})
    if channel.fault:
        raise channel.fault
    return reply.json()


@pytest.fixture(params=[post_as_target, post_as_model, post_as_mcp], ids=["target", "model", "mcp"])
def post(request, monkeypatch):
    """Posts to a server with these variables set, through each client in turn."""

    def send(server, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        return asyncio.run(request.param(server.url))

    return send


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "http_proxy", "ALL_PROXY"])
@pytest.mark.parametrize("scheme", ["http://", ""], ids=["a URL", "host and port"])
def test_a_request_goes_through_the_proxy(post, plain_server, proxy, variable, scheme):
    assert post(plain_server, **{variable: scheme + proxy.address}) == OK
    assert proxy.ports == [plain_server.server_port]


@pytest.mark.parametrize("variable", ["HTTPS_PROXY", "ALL_PROXY"])
def test_tls_is_tunnelled_through_the_proxy(post, tls_server, certificate, proxy, variable):
    assert post(tls_server, SSL_CERT_FILE=certificate, **{variable: proxy.address}) == OK
    assert proxy.ports == [tls_server.server_port]


def test_a_network_in_no_proxy_is_reached_directly(post, plain_server, proxy):
    assert post(plain_server, HTTP_PROXY=proxy.address, NO_PROXY="example.test, 127.0.0.0/8") == OK
    assert proxy.ports == []


def test_variables_that_a_request_does_not_need_may_be_bad(post, plain_server):
    assert post(plain_server, HTTPS_PROXY="socks5://127.0.0.1:9", SSL_CERT_FILE="missing.pem") == OK


@pytest.mark.parametrize(
    ("entry", "url", "is_direct"),
    [
        ("*", "http://a.test", True),
        ("a.test", "http://A.test.:81", True),
        ("A.test", "http://me:secret@api.a.test", True),
        (".a.test", "http://a.test", True),
        ("*.a.test", "http://api.a.test", True),
        ("a.test", "http://data.test", False),
        ("a.test:80", "http://a.test", True),
        ("a.test:81", "http://a.test", False),
        ("http://a.test", "http://a.test", True),
        ("https://a.test", "http://a.test", False),
        ("10.0.0.5", "http://10.0.0.5", True),
        ("10.0.0.5", "http://110.0.0.5", False),
        ("10.1.2.3/8", "http://10.0.0.5", True),
        ("10.0.0.0/8", "http://11.0.0.5", False),
        ("::1", "http://[::1]:81", True),
        ("[::1]:81", "http://[::1]:81", True),
        ("fd00::/8", "http://[fd00::5]", True),
        ("fd00::/8", "http://10.0.0.5", False),
        (",[,.,a:b,/", "http://a.test", False),
    ],
)
def test_what_a_no_proxy_entry_matches(monkeypatch, entry, url, is_direct):
    monkeypatch.setenv("HTTP_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", entry)

    assert (route_to(url).proxy is None) == is_direct


def test_lower_case_beats_capitals_which_beat_all_proxy(monkeypatch):
    for variable in ("ALL_PROXY", "HTTP_PROXY", "http_proxy"):
        monkeypatch.setenv(variable, "proxy.test:3128")
        assert route_to("http://a.test").proxy.variable == variable


@pytest.mark.parametrize("server", ["plain_server", "tls_server"])
def test_a_login_is_sent_to_the_proxy_and_shown_in_no_error(request, post, proxy, certificate, server):
    server = request.getfixturevalue(server)
    proxy.login = "me:open@sesame"

    assert post(server, SSL_CERT_FILE=certificate, ALL_PROXY=f"me:open%40sesame@{proxy.address}") == OK
    with pytest.raises(Unavailable, match=r"407.*\(through the proxy in ALL_PROXY\)$") as raised:
        post(server, ALL_PROXY=f"me:wrong-sesame@{proxy.address}")
    assert "sesame" not in str(raised.value)


@pytest.mark.parametrize("login", ["me:p%40sesame%21long", "me:p@sesame!$long", "sesame-as-a-token"])
def test_a_login_is_shown_in_no_spelling(post, proxy, tls_server, login):
    proxy.login = "me:right"

    with pytest.raises(Unavailable, match="407") as raised:
        post(tls_server, ALL_PROXY=f"http://{login}@{proxy.address}")

    assert "sesame" not in str(raised.value)


def test_a_proxy_that_is_down_is_named(post, plain_server):
    with pytest.raises(Transient, match=r"^connection failed: .*\(through the proxy in HTTP_PROXY\)$"):
        post(plain_server, HTTP_PROXY=f"127.0.0.1:{free_port()}")


@pytest.mark.parametrize("value", ["socks5://me:sesame@127.0.0.1:9", "127.0.0.1:port", "http://", "http://[", "a b"])
def test_a_bad_proxy_is_named_and_not_bypassed(post, plain_server, value):
    with pytest.raises(Unavailable, match=r"^ALL_PROXY should be an HTTP proxy") as raised:
        post(plain_server, ALL_PROXY=value)

    assert "sesame" not in str(raised.value)
    assert plain_server.requests == []


def test_a_folder_of_certificates_is_trusted(post, tls_server, certificate):
    assert post(tls_server, SSL_CERT_DIR=f"missing:{certificate.parent}") == OK


def test_a_certificate_that_is_not_trusted_is_refused_with_the_variable_to_set(post, tls_server, tmp_path):
    with pytest.raises(Transient, match=r"CERTIFICATE_VERIFY_FAILED.*set SSL_CERT_FILE\)$"):
        post(tls_server)
    with pytest.raises(Transient, match=r"checked against the certificates in SSL_CERT_DIR\)$"):
        post(tls_server, SSL_CERT_DIR=tmp_path)
    assert tls_server.requests == []


@pytest.mark.parametrize(
    ("variable", "value", "problem"),
    [
        ("SSL_CERT_FILE", "missing.pem", "can't be read: No such file"),
        ("SSL_CERT_FILE", __file__, "holds no PEM certificate"),
        ("SSL_CERT_DIR", "missing", "isn't a folder"),
    ],
    ids=["no file", "no certificate", "no folder"],
)
def test_a_bad_certificate_variable_is_named(post, tls_server, variable, value, problem):
    with pytest.raises(Unavailable, match=f"^{variable} names .*{problem}"):
        post(tls_server, **{variable: value})


def test_a_redirect_takes_the_route_of_its_own_url(monkeypatch, new_server, tls_server, certificate, proxy):
    monkeypatch.setenv("HTTPS_PROXY", proxy.address)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    first = new_server(Reply(status=302, headers={"Location": tls_server.url}))

    assert asyncio.run(get(first.url)) == OK
    assert proxy.ports == [tls_server.server_port]


def test_a_login_follows_a_redirect_on_the_same_server_only(new_server, plain_server):
    first = new_server()
    first.script = in_turn(
        Reply(status=307, headers={"Location": f"{first.url}/moved"}),
        Reply(status=307, headers={"Location": plain_server.url}),
    )

    assert asyncio.run(get(first.url.replace("//", "//me:sesame@"))) == OK
    assert ["authorization" in request.headers for request in first.requests] == [True, True]
    assert "authorization" not in plain_server.requests[0].headers


def test_a_loop_of_redirects_ends(new_server):
    server = new_server(Reply(status=302, headers={"Location": "/again"}))

    with pytest.raises(Transient, match="TooManyRedirects"):
        asyncio.run(get(server.url))


@pytest.mark.parametrize(
    ("target", "reply"),
    [({"type": "http"}, answer("ok")), ({"type": "openai", "model": "m"}, OK)],
    ids=["http", "openai"],
)
def test_a_run_takes_the_variables_from_the_env_file(workspace, tls_server, certificate, proxy, target, reply):
    tls_server.script = reply
    workspace.configure({**target, "url": tls_server.url})
    workspace.suite([{"name": "a", "input": "a", "output": {"contains": "ok"}}])

    workspace.write(".env", f"SSL_CERT_FILE={certificate}\nHTTPS_PROXY={proxy.address}\n")
    assert workspace.evald("run").returncode == 0
    assert proxy.ports == [tls_server.server_port]

    workspace.write(".env", "SSL_CERT_FILE=missing.pem\n")
    status, report = workspace.report()
    assert status == 1
    assert "SSL_CERT_FILE names" in json.dumps(report)


def test_an_mcp_server_takes_the_route_and_names_a_bad_variable(monkeypatch, tls_server, certificate, proxy):
    tls_server.script = json_server(on_call=None)
    keys = {"type": "openai", "model": "m", "url": "http://127.0.0.1:9", "mcp": [{"url": tls_server.url}]}
    monkeypatch.setenv("HTTPS_PROXY", proxy.address)

    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert with_target(keys, lambda target: target.tool_names()) == ["t"]
    assert set(proxy.ports) == {tls_server.server_port}

    monkeypatch.setenv("SSL_CERT_FILE", "missing.pem")
    with pytest.raises(Unavailable, match="gave no tools: SSL_CERT_FILE names"):
        with_target(keys, lambda target: target.tool_names())
