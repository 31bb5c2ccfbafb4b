"""Short hashes of JSON values, under which cases, targets and plans are stored."""

import hashlib
import json
from typing import Any


def _as_json_type(value: Any) -> Any:
    """For the keys of a plugin, which may be dates, sets and the like."""
    from pydantic_core import to_jsonable_python

    if isinstance(value, set | frozenset):
        return sorted(value, key=canonical_json)  # A set's own order differs from one process to the next.
    return to_jsonable_python(value)


def canonical_json(value: Any) -> str:
    """The one way to write a value as JSON, so that equal values have equal text."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), default=_as_json_type)


def fingerprint(text: str) -> str:
    """A hash of 20 hexadecimal digits."""
    return hashlib.sha256(text.encode()).hexdigest()[:20]
