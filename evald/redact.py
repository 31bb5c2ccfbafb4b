"""Makes outside text fit to store and show: no secrets, and nothing that a database or terminal chokes on."""

import json
import math
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote, quote_plus

MASK = "[redacted]"
# Anything shorter would match ordinary words and numbers all over an answer.
MIN_SECRET_LENGTH = 6
_SHORTEST_NUMBER, _LONGEST_NUMBER = 10 ** (MIN_SECRET_LENGTH - 1), 10**100

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")

# Process-wide and never shrinking, so that a log line can't miss a secret that was rotated away a moment ago.
_secrets: tuple[str, ...] = ()


def register(values: Iterable[str | None]) -> None:
    """Hide these values from now on, also where they come back escaped for JSON or a URL."""
    global _secrets
    spellings = set(_secrets)
    for value in values:
        if value and len(value) >= MIN_SECRET_LENGTH:
            raw = value.encode(errors="backslashreplace")
            in_json = json.dumps(value)[1:-1]
            # PHP's JSON escapes slashes, and many URL encoders leave them alone.
            spellings |= {value, in_json, in_json.replace("/", "\\/"), quote(raw), quote(raw, safe=""), quote_plus(raw)}
    _secrets = tuple(sorted(spellings, key=len, reverse=True))


def _spell_out(match: re.Match[str]) -> str:
    return f"\\u{ord(match[0]):04x}"


def sanitize(text: str) -> str:
    for secret in _secrets:
        if secret in text:
            text = text.replace(secret, MASK)
    return _UNSTORABLE.sub(_spell_out, text)


def sanitize_value(value: Any) -> Any:
    """Clean every text in a JSON-like value, keys included."""
    if isinstance(value, str):
        return sanitize(value)
    if isinstance(value, dict):
        return {sanitize(str(key)): sanitize_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [sanitize_value(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    # A secret made of digits may come back as a number.
    return (
        MASK if type(value) is int and _SHORTEST_NUMBER <= value < _LONGEST_NUMBER and str(value) in _secrets else value
    )


def printable(text: str) -> str:
    """Clean text whose control characters, other than tab and newline, are spelled out."""
    return _CONTROL.sub(_spell_out, sanitize(text.replace("\r\n", "\n")))


def one_line(text: str, limit: int = 300) -> str:
    # Cleaned before it is cut, because half of a secret would no longer be recognized.
    line = printable(" ".join(sanitize(text)[: limit * 20].split()))
    return line if len(line) <= limit else line[: limit - 1] + "…"


def preview(value: Any, limit: int = 80) -> str:
    """A value as one short line of JSON, so that 1, "1" and true can be told apart."""
    text = printable(json.dumps(sanitize_value(value), ensure_ascii=False, default=str))
    return text if len(text) <= limit else text[: limit - 1] + "…"


def split_before_secret(text: str) -> tuple[str, str]:
    """For streamed text: the part that is safe to show now, and the end that may be the start of a secret."""
    text = sanitize(text)
    starts = (
        size
        for secret in _secrets
        for size in range(1, min(len(secret), len(text) + 1))
        if text.endswith(secret[:size])
    )
    cut = len(text) - max(starts, default=0)
    return text[:cut], text[cut:]
