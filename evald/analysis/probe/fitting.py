"""Works out, from how a first turn failed, which keys of a target are worth trying instead."""

import re
from collections.abc import Iterator
from typing import Any

from evald.analysis.probe.paths import guess_extract
from evald.analysis.probe.requests import PROTOCOLS, other_requests
from evald.analysis.probe.talk import Talk
from evald.errors import Refused, Transient
from evald.formats import FORMATS, reading_of
from evald.formats.calls import error_in
from evald.formats.shapes import as_text
from evald.records.transcript import PendingTurn
from evald.targets.base import Target
from evald.targets.http import BAD_REQUEST, HttpTarget
from evald.targets.python import PythonTarget

# How a target's replies are read, and what it is sent. A key that is missing is unset.
Fit = dict[str, Any]
FIT_KEYS = ("format", "extract", "body")
ABOUT_THE_REQUEST = re.compile("required|missing|invalid|must|provide", re.IGNORECASE)
# A page of HTML is no answer.
NOT_JSON = re.compile("the reply isn't JSON: (?!<|it is empty)")


def fit_of(target: Target) -> Fit:
    """The fit that the user wrote."""
    return target.model_dump(include=set(FIT_KEYS), exclude_defaults=True)


def with_fit(target: Target, fit: Fit) -> Target:
    """The target with those keys in place of its own."""
    kept = {key: getattr(target, key) for key in target.model_fields_set if key not in FIT_KEYS}
    if "body" in fit:
        kept.pop("options", None)
    return target.model_validate(kept | fit)


def _formats_that_read(reply: Any, sent: str) -> list[str]:
    """The formats in which the reply is a whole turn. Those that find the most calls come first."""
    readings = {name: reading_of(name, reply, PendingTurn(sent)) for name in FORMATS}
    turns = {name: reading.transcript for name, reading in readings.items() if reading.fault is None}
    names = [name for name, turn in turns.items() if turn.output or turn.seen_calls or turn.end_reason]
    return sorted(names, key=lambda name: -len(turns[name].seen_calls))


def _reading_fits(reply: Any, sent: str, tried: Fit, written: Fit) -> Iterator[Fit]:
    """Other ways to read a reply. The request that got it stays, unless the format brings its own."""
    body = {"body": tried["body"]} if "body" in tried else {}
    for name in _formats_that_read(reply, sent):
        if name in PROTOCOLS:
            yield {"format": name, **({"body": written["body"]} if "body" in written else {})}
        yield {"format": name, **body} if name != "evald" else body
    if isinstance(reply, dict) and "jsonrpc" in reply:
        yield {"format": "a2a"}
    if paths := guess_extract(reply, sent):
        yield {"extract": paths, **body}


def other_fits(target: Target, talk: Talk, tried: Fit, written: Fit) -> Iterator[Fit]:
    """The fits that may do where `tried` got no answer to its first turn, likeliest first."""
    turn = talk.failed_turn
    if turn is None:
        return
    if isinstance(target, PythonTarget) and turn.replies:
        yield from ({"format": name} for name in _formats_that_read(turn.replies[-1], turn.input))
    if not isinstance(target, HttpTarget):
        return
    refusal = refusal_in(talk)
    if refusal is not None and "body" not in written:
        reading = {key: value for key, value in written.items() if value not in PROTOCOLS}
        yield from (each if "format" in each else reading | each for each in other_requests(refusal))
    elif turn.replies:
        yield from _reading_fits(turn.replies[-1], turn.input, tried, written)
    elif NOT_JSON.match(str(talk.fault)):
        yield {"extract": {"output": "@"}} | {key: tried[key] for key in tried.keys() & {"body"}}


def refusal_in(talk: Talk) -> bytes | None:
    """What the service said, if it may have refused the shape of the request."""
    fault = talk.fault
    reply = talk.failed_turn.replies[-1] if talk.failed_turn and talk.failed_turn.replies else None
    if isinstance(reply, dict) and "jsonrpc" not in reply and error_in(reply):
        return as_text(reply).encode(errors="replace") if ABOUT_THE_REQUEST.search(as_text(reply)) else None
    # A service that doesn't validate its requests crashes on a missing field.
    if isinstance(fault, Transient) and str(fault).startswith("HTTP 500"):
        return fault.body or b""
    return fault.body or b"" if isinstance(fault, Refused) and fault.status in BAD_REQUEST else None
