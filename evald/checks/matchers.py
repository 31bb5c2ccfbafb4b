"""The `$` matchers that may stand in place of an expected value, and how they must be written."""

from difflib import get_close_matches
from typing import Any

from evald.fields import InvalidValue, checked_regex, has_placeholder
from evald.formats.shapes import is_number
from evald.redact import preview

MATCHERS = ("$any_of", "$matches", "$approx", "$optional", "$literal")
LITERAL_HINT = "If it is the tool's own key, wrap the value: {$literal: ...}."
APPROX_HINT = "Write `{$approx: 3.14, $within: 0.01}`."


def matcher_of(value: Any) -> str | None:
    """The name of the matcher that the value is, if it is one."""
    if not isinstance(value, dict):
        return None
    return next((name for name in MATCHERS if name in value), None)


def _check_matcher(name: str, matcher: dict[str, Any]) -> None:
    operand = matcher[name]
    allowed = {name, "$within"} if name == "$approx" else {name}
    if extra := set(matcher) - allowed:
        raise InvalidValue(f"has `{min(extra)}` beside `{name}`", "A matcher stands alone in its mapping.")
    if name == "$any_of" and not (isinstance(operand, list) and operand):
        raise InvalidValue(f"has `$any_of` with {preview(operand)}", "Give it a list of at least one value.")
    if name == "$matches":
        if not isinstance(operand, str):
            raise InvalidValue(f"has `$matches` with {preview(operand)}", "Give it a regular expression, in quotes.")
        checked_regex(operand)
    if name == "$approx":
        within = matcher.get("$within", -1)
        if not ((is_number(operand) or has_placeholder(operand)) and is_number(within) and within >= 0):
            raise InvalidValue("has an incomplete `$approx`", APPROX_HINT)


def _check_key(key: Any) -> None:
    # A `$` key that is nothing like a matcher, such as `$ref` or `$gte`, is the tool's own.
    if not str(key).startswith("$"):
        return
    if meant := get_close_matches(key.lower(), MATCHERS, n=1, cutoff=0.75):
        raise InvalidValue(f"has the unknown matcher `{key}`", f"Did you mean `{meant[0]}`? {LITERAL_HINT}")
    if key == "$within":
        raise InvalidValue("has `$within` without `$approx`", APPROX_HINT)


def check_matchers(value: Any) -> Any:
    """A validator that refuses a misspelt or incomplete matcher, at any depth of an expected value."""
    if name := matcher_of(value):
        _check_matcher(name, value)
        if name != "$literal":
            check_matchers(value[name])
    elif isinstance(value, dict):
        for key, item in value.items():
            _check_key(key)
            check_matchers(item)
    elif isinstance(value, list):
        for item in value:
            check_matchers(item)
    return value
