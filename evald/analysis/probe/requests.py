"""Guesses the request that a service wants, after it has refused one."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from evald.errors import NoVerdict
from evald.transport.replies import parse_reply

CHAT_BODIES = ({"messages": "{{messages}}"}, {"model": "default", "messages": "{{messages}}"})
PROTOCOLS = ("ag_ui", "vercel", "a2a")
# A field that only that protocol's request has.
PROTOCOL_BY_FIELD = {"runId": "ag_ui", "trigger": "vercel", "jsonrpc": "a2a"}
INPUT_FIELDS = ("message", "query", "question", "prompt", "text")
MAX_REFUSAL_BYTES = 2000
SESSION_WORDS = ("session", "thread", "conversation", "chat_id", "user")


def _missing_fields(body: bytes | None) -> list[str]:
    """The top-level fields that a validation error of FastAPI or pydantic asks for."""
    reply = None
    with suppress(NoVerdict):
        reply = parse_reply(body or b"")
    errors = reply.get("detail") if isinstance(reply, dict) else reply
    if not isinstance(errors, list):
        return []
    places = [each.get("loc") for each in errors if isinstance(each, dict) and each.get("type") == "missing"]
    paths = [[step for step in place if step != "body"] for place in places if isinstance(place, list)]
    return [path[0] for path in paths if len(path) == 1 and isinstance(path[0], str)]


def _placeholder_for(field: str) -> str:
    if field in ("messages", "history"):
        return "{{messages}}"
    return "{{session_id}}" if any(word in field.lower() for word in SESSION_WORDS) else "{{input}}"


def other_requests(refusal: bytes | None) -> Iterator[dict[str, Any]]:
    """The `format` or `body` of each request that is worth a try, likeliest first."""
    missing = _missing_fields(refusal)
    yield from ({"format": PROTOCOL_BY_FIELD[field]} for field in missing if field in PROTOCOL_BY_FIELD)
    if missing:
        yield {"body": {field: _placeholder_for(field) for field in missing}}
    words = set(re.findall(rb"\w+", (refusal or b"")[:MAX_REFUSAL_BYTES]))
    simple = {field: {"body": {field: "{{input}}", "session_id": "{{session_id}}"}} for field in INPUT_FIELDS}
    yield from (request for field, request in simple.items() if field.encode() in words and b"model" not in words)
    yield from ({"body": body} for body in CHAT_BODIES)
    yield from ({"format": name} for name in PROTOCOLS)
    yield from simple.values()
