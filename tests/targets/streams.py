"""Streamed replies for a test's server."""

import json

from tests.support.servers import Reply

DONE = b"data: [DONE]\n\n"


def sse(*events):
    """Server-sent events. Bytes are sent as they are."""
    return b"".join(each if isinstance(each, bytes) else f"data: {json.dumps(each)}\n\n".encode() for each in events)


def lines(*values):
    return b"".join(json.dumps(value).encode() + b"\n" for value in values)


def streamed(body):
    return Reply(body, headers={"Content-Type": "text/event-stream"})


def broken(body):
    """A chunked reply whose connection closes before its last chunk."""
    return Reply(iter([b"%x\r\n%s\r\n" % (len(body), body)]), headers={"Transfer-Encoding": "chunked"})


def stalled(server, body):
    """A reply that stops, and keeps its connection open."""
    yield body
    server.closing.wait()
