"""Short hashes of JSON values, under which cases, targets and plans are stored."""

import hashlib
import json
from typing import Any


def canonical_json(value: Any) -> str:
    """The one way to write a value as JSON, so that equal values have equal text."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def fingerprint(text: str) -> str:
    """A hash of 20 hexadecimal digits."""
    return hashlib.sha256(text.encode()).hexdigest()[:20]
