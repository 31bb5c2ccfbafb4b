"""Answers POST /v1/traces, as the specification of OTLP over HTTP says."""

import asyncio
import gzip
import io
import zlib
from collections.abc import Collection

from aiohttp import web
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from evald.formats.shapes import WrongShape
from evald.redact import one_line, preview
from evald.traces.access import Rejected, check_access
from evald.traces.inbox import Inbox
from evald.traces.otlp import json_spans, protobuf_spans

PATH = "/v1/traces"
JSON = "application/json"
PROTOBUF = "application/x-protobuf"
DECODERS = {JSON: json_spans, PROTOBUF: protobuf_spans}
# The API's limit. Here it holds both before and after decompression.
MAX_BODY_BYTES = 4 * 2**20
READ_SECONDS = 30
TOO_LARGE = f"the body is over the limit of {MAX_BODY_BYTES >> 20} MiB: lower OTEL_BSP_MAX_EXPORT_BATCH_SIZE"
# An exporter that is given one endpoint for everything posts to these too.
OTHER_SIGNALS = ("/v1/metrics", "/v1/logs")
HEADERS_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 405: {"Allow": "POST"}}


async def _read_body(request: web.BaseRequest) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(READ_SECONDS):
            async for chunk in request.content.iter_any():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    raise Rejected(413, TOO_LARGE)
    except TimeoutError:
        raise Rejected(408, f"the body took more than {READ_SECONDS} s") from None
    except (web.RequestPayloadError, ConnectionError):
        raise Rejected(400, "the body broke off") from None
    return bytes(body)


def _decompressed(body: bytes, encoding: str) -> bytes:
    if encoding in ("", "identity"):
        return body
    if encoding != "gzip":
        raise Rejected(415, f"the Content-Encoding should be gzip, not {preview(encoding)}")
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(body)) as file:
            body = file.read(MAX_BODY_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise Rejected(400, "the body isn't valid gzip") from None
    if len(body) > MAX_BODY_BYTES:
        raise Rejected(413, TOO_LARGE)
    return body


async def _accept(request: web.BaseRequest, inbox: Inbox) -> None:
    if request.path != PATH:
        raise Rejected(404, f"spans go to {PATH}, not to {preview(request.path)}")
    if request.method != "POST":
        raise Rejected(405, "spans are sent with POST")
    if request.content_type not in DECODERS:
        raise Rejected(415, f"the Content-Type should be {PROTOBUF} or {JSON}, not {preview(request.content_type)}")
    body = _decompressed(await _read_body(request), request.headers.get("Content-Encoding", "").lower())
    try:
        inbox.deliver(DECODERS[request.content_type](body))
    except WrongShape as error:
        raise Rejected(400, f"the body can't be read: {error}") from None


def _response(request: web.BaseRequest, status: int, message: str = "") -> web.Response:
    """Success is an empty message, and a failure is a google.rpc.Status, in the request's own encoding."""
    headers = HEADERS_BY_STATUS.get(status)
    if request.content_type == JSON:
        return web.json_response({"message": message} if message else {}, status=status, headers=headers)
    # A span's Status has `message` under the same field number, which saves a dependency.
    body = Status(message=message).SerializeToString()
    return web.Response(body=body, status=status, headers=headers, content_type=PROTOBUF)


async def answer(request: web.BaseRequest, inbox: Inbox, tokens: Collection[frozenset[str]]) -> web.Response:
    """Put the request's spans in the inbox, or say why not. `tokens` has those of each target that listens here."""
    try:
        check_access(request.headers, tokens)
        await _accept(request, inbox)
    except Rejected as rejected:
        message = one_line(str(rejected))
        if request.method == "POST" and request.path not in OTHER_SIGNALS:
            inbox.note_rejection(f"HTTP {rejected.status}, {message}")
        return _response(request, rejected.status, message)
    return _response(request, 200)
