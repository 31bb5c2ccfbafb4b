"""Makes outside text fit to store and show: no secrets, and nothing that a database or terminal chokes on."""

import json
import math
import re
import threading
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote, quote_plus

MASK = "[redacted]"
# Anything shorter would match ordinary words and numbers all over an answer.
MIN_SECRET_LENGTH = 6
# A value this long doesn't turn up in a text by coincidence, so it is masked even where the user wrote it.
MIN_KEY_LENGTH = 16
# How many of a source's tokens stay masked. A trial that is still under way may echo one that was replaced long ago.
RECENT_TOKENS = 256

_SHORTEST_NUMBER = 10 ** (MIN_SECRET_LENGTH - 1)
_LONGEST_NUMBER = 10**100
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")

# Longest first. All but expiring tokens are kept for good, so that a log line can't show one that was just rotated.
_secrets: tuple[str, ...] = ()
# Secrets that turned out to be part of a name, or a word of a case, such as the password `postgres`.
_ordinary: frozenset[str] = frozenset()
# The spellings that may be forgotten, and those of each source's recent tokens, oldest first.
_expiring: set[str] = set()
_recent_tokens: dict[str, dict[str, set[str]]] = {}
# A config is reloaded in a thread, while trials fetch tokens.
_registering = threading.Lock()


def _spellings(value: str) -> set[str]:
    raw = value.encode(errors="backslashreplace")
    in_json = json.dumps(value)[1:-1]
    # PHP's JSON escapes slashes, and many URL encoders leave them alone.
    return {value, in_json, in_json.replace("/", "\\/"), quote(raw), quote(raw, safe=""), quote_plus(raw)}


def register(values: Iterable[str | None]) -> None:
    """Mask these values from now on, also where they come back escaped for JSON or a URL."""
    global _secrets
    spellings: set[str] = set()
    for value in values:
        if value and len(value) >= MIN_SECRET_LENGTH:
            spellings |= _spellings(value)
    with _registering:
        _expiring.difference_update(spellings)
        _secrets = tuple(sorted(spellings.union(_secrets), key=len, reverse=True))


def register_expiring(token: str, *, source: str) -> None:
    """Mask a token until its source has issued RECENT_TOKENS newer ones, so that a daemon's list stays short."""
    global _secrets
    if len(token) < MIN_SECRET_LENGTH:
        return
    with _registering:
        recent = _recent_tokens.setdefault(source, {})
        recent.pop(token, None)
        recent[token] = _spellings(token)
        _expiring.update(recent[token].difference(_secrets))
        secrets = recent[token].union(_secrets)
        if len(recent) > RECENT_TOKENS:
            oldest = next(iter(recent))
            forgotten = recent.pop(oldest) & _expiring
            if not any(oldest in tokens for tokens in _recent_tokens.values()):
                _expiring.difference_update(forgotten)
                secrets -= forgotten
        _secrets = tuple(sorted(secrets, key=len, reverse=True))


def _short_secrets_in(text: str) -> list[str]:
    return [secret for secret in _secrets if len(secret) < MIN_KEY_LENGTH and secret in text]


def allow_name(name: str) -> None:
    """Stop masking a short secret that is part of this name. A name with a hole in it would give the secret away."""
    global _ordinary
    if found := _short_secrets_in(name):
        _ordinary = _ordinary.union(found)


def allow_words(text: str) -> None:
    """Stop masking a secret that is a plain word, if the user wrote it in this text."""
    global _ordinary
    if found := _short_secrets_in(text):
        _ordinary = _ordinary.union(filter(str.isalpha, found))


def mask(text: str, *, beside: str = "") -> str:
    """The text without its secrets. A short one stays if the reader is also given it in the text `beside`."""
    for secret in _secrets:
        if secret not in text or secret in _ordinary:
            continue
        if len(secret) >= MIN_KEY_LENGTH or secret not in beside:
            text = text.replace(secret, MASK)
    return text


def _spell_out(match: re.Match[str]) -> str:
    return f"\\u{ord(match[0]):04x}"


def storable(text: str) -> str:
    """The text with NUL and lone surrogates spelled out, which databases refuse. Use it on a key to look up."""
    return _UNSTORABLE.sub(_spell_out, text)


def sanitize(text: str) -> str:
    """The text as it may be stored: masked, and storable."""
    return storable(mask(text))


def sanitize_value(value: Any) -> Any:
    """The value in JSON's types, with every text sanitized, keys included."""
    if isinstance(value, str):
        return sanitize(value)
    if isinstance(value, dict):
        return {sanitize(str(key)): sanitize_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [sanitize_value(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    # A secret made of digits may come back as a number.
    if type(value) is int and _SHORTEST_NUMBER <= value < _LONGEST_NUMBER:
        digits = str(value)
        if digits in _secrets and digits not in _ordinary:
            return MASK
    if value is None or isinstance(value, int | float):
        return value
    return sanitize(str(value))


def printable(text: str) -> str:
    """The text as it may be shown: sanitized, with control characters other than tab and newline spelled out."""
    return _CONTROL.sub(_spell_out, sanitize(text.replace("\r\n", "\n")))


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def one_line(text: str, limit: int = 300) -> str:
    """The text as one printable line of at most `limit` characters."""
    # Sanitized before it is cut, because half of a secret would no longer be recognized.
    words = sanitize(text)[: limit * 20].split()
    return _cut(printable(" ".join(words)), limit)


def preview(value: Any, limit: int = 80) -> str:
    """A value as one short line of JSON, so that 1, "1" and true can be told apart."""
    text = json.dumps(sanitize_value(value), ensure_ascii=False, default=str)
    return _cut(printable(text), limit)


def split_before_secret(text: str) -> tuple[str, str]:
    """Split streamed text into the part that is safe to show now, and the end that may be the start of a secret."""
    text = sanitize(text)
    starts = (
        size
        for secret in _secrets
        for size in range(1, min(len(secret), len(text) + 1))
        if text.endswith(secret[:size])
    )
    cut = len(text) - max(starts, default=0)
    return text[:cut], text[cut:]
