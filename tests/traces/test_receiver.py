"""What the receiver accepts, and how it answers."""

import asyncio
import gzip
import json
import socket
from contextlib import contextmanager

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from evald.errors import NoVerdict
from evald.traces.access import follow_api
from evald.traces.config import TracesConfig
from evald.traces.receiver import lease_receiver
from evald.traces.trace import MAX_SPANS
from tests.support.spans import as_json, as_protobuf, calling, post, root, span
from tests.support.waiting import free_port, is_listening

PROTOBUF = {"Content-Type": "application/x-protobuf"}
GZIP = {"Content-Encoding": "gzip"}
OTHER_TRACE = f"00-{'a' * 32}-{'b' * 16}-01"
TOO_MUCH = b" " * (4 * 2**20 + 1)


@contextmanager
def receiving(**keys):
    """Its address, and a trace that it waits for."""
    lease = lease_receiver(TracesConfig(listen=free_port(), **keys))

    async def open_trace():
        return lease.inbox.open_trace()

    try:
        yield str(lease.address), asyncio.run(open_trace())
    finally:
        lease.release()


@pytest.mark.parametrize("is_gzipped", [False, True])
@pytest.mark.parametrize(
    ("encode", "content_type", "success"),
    [(as_json, "application/json", b"{}"), (as_protobuf, "application/x-protobuf", b"")],
)
def test_spans_are_kept_once_and_those_of_other_traces_not_at_all(encode, content_type, success, is_gzipped):
    pack = gzip.compress if is_gzipped else bytes
    headers = {"Content-Type": content_type} | (GZIP if is_gzipped else {})
    with receiving() as (address, trace):
        for traceparent, spans in [(trace.traceparent, calling("t"))] * 2 + [(OTHER_TRACE, [span(9)])]:
            assert post(address, pack(encode(traceparent, spans)), headers) == (200, content_type, success)

        assert len(trace.spans()) == 4


@pytest.mark.parametrize(
    ("status", "says", "body", "headers", "options"),
    [
        (400, "isn't JSON", b"{", {}, {}),
        (400, "isn't JSON", b"[" * 100_000, {}, {}),
        (400, "should be a list", b'{"resourceSpans": 1}', {}, {}),
        (400, "32 hex digits", b'{"resourceSpans": [{"scopeSpans": [{"spans": [{"traceId": "qg=="}]}]}]}', {}, {}),
        (400, "in protobuf", b"\xff\xff", PROTOBUF, {}),
        (400, "valid gzip", gzip.compress(b"{}")[:-3], GZIP, {}),
        (403, "Host", b"{}", {"Host": "rebound.test"}, {}),
        (403, "web page", b"{}", {"Origin": "http://site.test"}, {}),
        (404, "/v1/traces", b"{}", {}, {"path": "/"}),
        (405, "POST", None, {}, {"method": "GET"}),
        (413, "4 MiB", TOO_MUCH, {}, {}),
        (413, "4 MiB", gzip.compress(TOO_MUCH), GZIP, {}),
        (415, "Content-Type", b"{}", {"Content-Type": "text/plain"}, {}),
        (415, "Content-Encoding", b"{}", {"Content-Encoding": "zstd"}, {}),
    ],
    ids=lambda value: str(value) if isinstance(value, int | str) else "",
)
def test_a_bad_request_gets_its_status_and_a_message(status, says, body, headers, options):
    with receiving() as (address, _):
        got, content_type, reply = post(address, body, headers, **options)

        message = json.loads(reply)["message"] if "json" in content_type else Status.FromString(reply).message
        assert got == status and says in message
        assert post(address, b"{}")[0] == 200


def test_a_trace_with_a_span_that_cant_be_read_is_not_whole():
    with receiving() as (address, trace):
        assert post(address, as_json(trace.traceparent, [root(), span(2, status="bad")]))[0] == 400
        assert "`status` should be an object" in trace.loss


def test_a_trace_is_kept_only_up_to_its_limit():
    with receiving() as (address, trace):
        assert post(address, as_json(trace.traceparent, map(span, range(1, MAX_SPANS + 2))))[0] == 200
        assert len(trace.spans()) == MAX_SPANS and "over the limit" in trace.loss


@pytest.mark.parametrize(
    ("api_token", "own_token"), [("api-token", None), (None, "own-token"), ("api-token", "own-token")]
)
def test_with_a_token_set_every_request_needs_one(api_token, own_token):
    follow_api(token=api_token, public_url=None)
    with receiving(token=own_token) as (address, _):

        def status(token):
            return post(address, b"{}", {"Authorization": f"Bearer {token}", "Host": "evald.test"})[0]

        assert post(address, b"{}")[0] == status("wrong\xe9") == status("") == 401
        assert {status(token) for token in (api_token, own_token) if token} == {200}


def test_the_host_of_evalds_own_url_needs_no_token():
    follow_api(token=None, public_url="https://evald.test/path")
    with receiving() as (address, _):
        assert post(address, b"{}", {"Host": "evald.test:4318"})[0] == 200


def test_an_address_that_others_can_reach_needs_a_token():
    with pytest.raises(NoVerdict, match=r"which others can reach\. Set `traces\.token` or EVALD_API_TOKEN"):
        lease_receiver(TracesConfig(listen=f":{free_port()}"))


def test_the_port_is_shared_and_is_open_until_its_last_user_leaves():
    port = free_port()
    first = lease_receiver(TracesConfig(listen=f"127.0.0.1:{port}"))
    second = lease_receiver(TracesConfig(listen=f"localhost:{port}"))

    first.release()
    assert post(f"127.0.0.1:{port}", b"{}")[0] == 200
    second.release()
    assert not is_listening(port)


def test_a_client_that_speaks_grpc_leaves_no_traceback(caplog):
    with receiving() as (address, _), socket.create_connection(("127.0.0.1", int(address.split(":")[1]))) as client:
        client.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")

        assert b" 400 " in client.recv(1000) and not caplog.records
