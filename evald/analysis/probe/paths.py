"""Guesses the paths of `extract`, from a reply that is in no known format."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from evald.formats.calls import ARGUMENT_KEYS
from evald.formats.events import kind_of
from evald.formats.extraction import NAME_KEYS
from evald.transport.streams import DONE, Event, EventStream

# Likeliest first.
ANSWER_KEYS = ("answer", "output", "response", "reply", "result", "completion", "delta", "token", "text", "content")
OTHER_KEYS = {
    "tool_calls": (list, ("tool_calls", "toolcalls", "tools_used", "tools_called", "calls")),
    "model": (str, ("model",)),
    "usage": (dict, ("usage",)),
}
ERROR_KEYS = ("error", "errors", "detail")
NOT_THE_ANSWER = re.compile("status|progress|think|thought|reason|log|debug|tool|step", re.IGNORECASE)
MAX_DEPTH = 5
MAX_VALUES = 1000

# A path in JMESPath, the key that it ends with, and the value there.
Found = tuple[str, str, Any]


def _values(value: Any, path: str = "", key: str = "", depth: int = 0) -> Iterator[Found]:
    """Each value at any depth. Of a list, only the last item is looked into."""
    yield path or "@", key.lower(), value
    if depth == MAX_DEPTH:
        return
    if isinstance(value, list) and value:
        yield from _values(value[-1], f"{path}[-1]", key, depth + 1)
    elif isinstance(value, dict):
        for name, item in value.items():
            step = name if name.isascii() and name.isidentifier() else json.dumps(name)
            if name not in ERROR_KEYS:
                yield from _values(item, f"{path}.{step}" if path else step, name, depth + 1)


def _answer_path(value: Any, sent: str) -> str | None:
    """The text under the likeliest key, or else the longest one that has several words."""

    def rank(found: Found) -> tuple[int, int]:
        _, key, text = found
        return next((n for n, word in enumerate(ANSWER_KEYS) if word in key), len(ANSWER_KEYS)), -len(text)

    texts = [each for each in islice(_values(value), MAX_VALUES) if isinstance(each[2], str) and each[2] != sent]
    likely = [
        each for each in texts if rank(each)[0] < len(ANSWER_KEYS) or " " in each[2] or each[1] in ("", "message")
    ]
    return min(likely, key=rank)[0] if likely else None


def _other_paths(values: Sequence[Any]) -> dict[str, str]:
    paths: dict[str, str] = {}
    for value in values:
        for path, key, item in islice(_values(value), MAX_VALUES):
            for name, (kind, keys) in OTHER_KEYS.items():
                if key in keys and isinstance(item, kind):
                    paths.setdefault(name, path)
    return paths


def _kind_test(event: Event) -> str | None:
    """An expression that is true of the events of its kind."""
    if not isinstance(event.data, dict):
        return None
    kinds = {"event": event.name} | event.data
    key = next(
        (key for key in ("type", "event") if isinstance(kinds.get(key), str) and "'" not in str(kinds[key])), None
    )
    return f"{key} == '{kinds[key]}'" if key else None


def _calls_path(event: Event) -> str | None:
    """The path to the calls, if this is the event of one."""
    kind = _kind_test(event)
    if not (kind and "tool" in kind_of(event).lower()):
        return None
    keys = {"name": NAME_KEYS, "arguments": ARGUMENT_KEYS}
    parts = {part: key for part, names in keys.items() for key in reversed(names) if key in event.data}
    if "name" not in parts:
        return None
    fields = ", ".join(f"{part}: {key}" for part, key in parts.items())
    return f"{kind} && {{{fields}, error: error}} || `[]`"


def _stream_paths(stream: EventStream, sent: str) -> dict[str, str] | None:
    """The answer is in the kind of event that most often has a text. The last event may repeat all of it."""
    events = stream.events[:MAX_VALUES]
    said = [event for event in events if not NOT_THE_ANSWER.search(kind_of(event))]
    places = Counter((_kind_test(event), path) for event in said if (path := _answer_path(event.data, sent)))
    if not places:
        return None
    (kind, path), _ = places.most_common(1)[0]
    paths = {"output": f"{kind} && {path}" if kind else path}
    last_kind = _kind_test(stream.events[-1])
    if stream.is_done:
        paths["done"] = DONE
    elif last_kind and last_kind != kind:
        paths["done"] = last_kind
    if calls := next(filter(None, map(_calls_path, events)), None):
        paths["tool_calls"] = calls
    return _other_paths([event.data for event in (*events, stream.events[-1])]) | paths


def guess_extract(reply: Any, sent: str) -> dict[str, str] | None:
    """The likeliest `extract` for a reply to that input. None if it has no text that could be an answer."""
    if isinstance(reply, EventStream):
        return _stream_paths(reply, sent)
    path = _answer_path(reply, sent)
    return {"output": path, **_other_paths([reply])} if path else None
