"""A target's config as it is stored, and what differs between two. No variable's value is in either.

A key that holds `${NAME}` is stored as it was written, beside a salted hash of the value.
Schema 0001 stored the values themselves, so whatever could have been one is masked in its rows.
"""

import hmac
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from evald.redact import MASK, MIN_KEY_LENGTH, mask

# In a stored definition: by key, the hash of each of its variables.
VARIABLES = "$variables"
# Set on a definition that is read from a row of schema 0001.
FILLED_IN = "$filled_in"
# They say who answers, and lists are filtered by them, so their values are stored.
IDENTIFYING_KEYS = ("type", "agent", "team", "workflow", "model")
# In them, a text of any length may be a key.
FREE_FORM_KEYS = ("body", "env", "headers", "options", "tools", "auth", "mcp")
QUERY_VALUE = re.compile(r"(?<=[?&])([^=&#]*=)?[^&#]*")
LOGIN = re.compile(r"(?<=://)[^/?#]*(?=@)")
LONG_PATH_STEP = re.compile(rf"(?<=[^/]/)[^/?#]{{{MIN_KEY_LENGTH},}}")


@dataclass(frozen=True, slots=True)
class WrittenKey:
    """A key of a target that holds variables: its value as it was written, and theirs by name."""

    value: Any
    variables: dict[str, str] = field(repr=False)


def _keeping_masks(written: Any, filled: Any) -> Any:
    """The written value, but masked wherever its field is a secret."""
    if filled == MASK:
        return MASK
    if isinstance(written, dict) and isinstance(filled, dict):
        return {key: _keeping_masks(value, filled.get(key)) for key, value in written.items()}
    if isinstance(written, list) and isinstance(filled, list) and len(written) == len(filled):
        return [_keeping_masks(*pair) for pair in zip(written, filled, strict=True)]
    return written


def as_written(filled: dict[str, Any], written: Mapping[str, WrittenKey], salt: str) -> dict[str, Any]:
    """A target's keys with their variables put back. A known secret gets no hash: rotating it is no edit."""
    stored = dict(filled)
    hashes: dict[str, dict[str, str]] = {}
    for key, each in written.items():
        if key in IDENTIFYING_KEYS:
            continue
        stored[key] = _keeping_masks(each.value, filled.get(key))
        unmasked = {name: value for name, value in each.variables.items() if mask(value.strip()) != MASK}
        if stored[key] != MASK:
            hashes[key] = {name: _hash(salt, name, value) for name, value in unmasked.items()}
    return stored | {VARIABLES: hashes} if hashes else stored


def _hash(salt: str, name: str, value: str) -> str:
    return hmac.new(salt.encode(), f"{name}={value}".encode(errors="backslashreplace"), "sha256").hexdigest()[:16]


def _masked_leaves(value: Any, known: Any) -> Any:
    if value is None or isinstance(value, bool) or value == known:
        return value
    if isinstance(value, dict):
        others = known if isinstance(known, dict) else {}
        return {key: _masked_leaves(item, others.get(key)) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked_leaves(item, None) for item in value]
    return MASK


def masked_old_value(key: str, value: Any, known: Any = None) -> Any:
    """A key's value from a row of schema 0001, fit to show. What it shares with `known`, a written one, stays."""
    if key in FREE_FORM_KEYS or isinstance(value, dict | list):
        return _masked_leaves(value, known)
    if key.endswith("url") and isinstance(value, str):
        address, mark, query = value.partition("?")
        address = LONG_PATH_STEP.sub(MASK, LOGIN.sub(MASK, address))
        return address + QUERY_VALUE.sub(lambda match: f"{match[1] or ''}{MASK}", mark + query)
    return value


def _shown(key: str, definition: dict[str, Any], other: dict[str, Any]) -> Any:
    if FILLED_IN not in definition:
        return definition.get(key)
    return masked_old_value(key, definition.get(key), None if FILLED_IN in other else other.get(key))


def target_edits(before: dict[str, Any], after: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    """The keys that differ between two stored definitions, each with what to show for before and after."""
    old_hashes = before.get(VARIABLES, {})
    new_hashes = after.get(VARIABLES, {})
    has_old_row = FILLED_IN in before or FILLED_IN in after
    edits = {}
    for key in before | after:
        # A value that was filled in can't be compared with one as it was written.
        if key in (VARIABLES, FILLED_IN) or (has_old_row and (key in old_hashes or key in new_hashes)):
            continue
        old = old_hashes.get(key, {})
        new = new_hashes.get(key, {})
        if before.get(key) != after.get(key):
            edits[key] = (_shown(key, before, after), _shown(key, after, before))
        elif names := ", ".join(f"${{{name}}}" for name in old if name in new and old[name] != new[name]):
            edits[key] = (f"{names}: old value", f"{names}: new value")
    return edits
