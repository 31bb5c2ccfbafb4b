"""Fills `{{placeholders}}` into a URL, a header or a body. What is filled in is never read as a template again."""

import re
from typing import Any
from urllib.parse import quote

from evald.errors import NoVerdict
from evald.fields import InvalidValue
from evald.formats.shapes import as_text
from evald.suggestions import did_you_mean

PLACEHOLDER = re.compile(r"\{\{\s*([^{}\s]+)\s*\}\}")
PLACEHOLDER_NAMES = ("input", "messages", "session_id", "trial_id", "message_id", "case", "context")
HEADER_SAFE = "".join(map(chr, range(0x20, 0x7F)))


def check_placeholders(template: Any) -> Any:
    """A validator that refuses an unknown placeholder, at any depth of a template."""
    if isinstance(template, dict):
        check_placeholders(list(template.values()))
    elif isinstance(template, list):
        for item in template:
            check_placeholders(item)
    elif isinstance(template, str):
        for name in PLACEHOLDER.findall(template):
            if name not in PLACEHOLDER_NAMES and not name.startswith("context."):
                raise InvalidValue(f"has the unknown placeholder {{{{{name}}}}}", did_you_mean(name, PLACEHOLDER_NAMES))
    return template


def _value(name: str, values: dict[str, Any]) -> Any:
    if name in values:
        return values[name]
    value = values["context"]
    path = name.removeprefix("context.")
    keys = [path] if path in value else path.split(".")
    for key in keys:
        if not isinstance(value, dict) or key not in value:
            raise NoVerdict(f"the target needs {{{{{name}}}}}, and the case's `context` doesn't have it")
        value = value[key]
    return value


def _percent_encoded(template: str, values: dict[str, Any], safe: str) -> str:
    def encoded(match: re.Match[str]) -> str:
        return quote(as_text(_value(match[1], values)), safe, errors="backslashreplace")

    return PLACEHOLDER.sub(encoded, template)


def fill_url(template: str, values: dict[str, Any]) -> str:
    """The URL with its placeholders filled in and percent-encoded."""
    in_path = PLACEHOLDER.findall(template.partition("?")[0])
    if any(as_text(_value(name, values)) in (".", "..") for name in in_path):
        raise NoVerdict("`.` and `..` can't be filled into a URL's path, where they would name another one")
    return _percent_encoded(template, values, "")


def fill_header(template: str, values: dict[str, Any]) -> str:
    """The header's value with its placeholders filled in. What isn't printable ASCII is percent-encoded."""
    return _percent_encoded(template, values, HEADER_SAFE)


def fill_body(template: Any, values: dict[str, Any]) -> Any:
    """The body with its placeholders filled in. A value that is one placeholder alone keeps its JSON type."""
    if isinstance(template, dict):
        return {key: fill_body(item, values) for key, item in template.items()}
    if isinstance(template, list):
        return [fill_body(item, values) for item in template]
    if not isinstance(template, str):
        return template
    if whole := PLACEHOLDER.fullmatch(template):
        return _value(whole[1], values)
    return PLACEHOLDER.sub(lambda match: as_text(_value(match[1], values)), template)


def merged(body: Any, more: Any) -> Any:
    """The body with more keys, at any depth. A key that both have takes the new value."""
    if not (isinstance(body, dict) and isinstance(more, dict)):
        return more
    return body | {key: merged(body.get(key), value) for key, value in more.items()}
