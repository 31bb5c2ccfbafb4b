"""Compares an expected value, which may hold matchers, with an actual one."""

import math
import os
from dataclasses import dataclass
from fractions import Fraction
from itertools import zip_longest
from typing import Any

from evald.checks.matchers import matcher_of
from evald.errors import NoVerdict
from evald.formats.shapes import as_text, is_number
from evald.redact import preview, sanitize
from evald.transport.replies import load_json

REGEX_SECONDS = 1
ABSENT: Any = object()
# How much two texts may share at their start, and still be seen to differ in their previews.
MAX_SHARED_SHOWN = 40


def _shown(value: Any) -> str:
    return "none" if value is ABSENT else preview(value)


def contrast(expected: Any, actual: Any) -> tuple[str, str]:
    """Previews of two values. Those of long texts start near the first place where they differ."""
    if isinstance(expected, str) and isinstance(actual, str):
        expected = sanitize(expected)
        actual = sanitize(actual)
        shared = len(os.path.commonprefix([expected, actual]))  # noqa: RUF071 - not paths
        if shared > MAX_SHARED_SHOWN:
            start = shared - MAX_SHARED_SHOWN // 2
            expected = f"…{expected[start:]}"
            actual = f"…{actual[start:]}"
    return _shown(expected), _shown(actual)


@dataclass(frozen=True, slots=True)
class Difference:
    """One place where a value isn't the expected one."""

    path: str
    expected: Any
    actual: Any

    def __str__(self) -> str:
        expected, actual = contrast(self.expected, self.actual)
        return f"{self.path}: expected {expected}, got {actual}"


def search(pattern: str, text: str) -> bool:
    """Whether the pattern is found in the text. Raises NoVerdict if that takes too long to tell."""
    # Unlike `re`, this can give up, and an agent's text can make a careless pattern run for years.
    import regex

    try:
        return regex.search(pattern, text, timeout=REGEX_SECONDS) is not None
    except TimeoutError:
        raise NoVerdict(f"the pattern {preview(pattern)} took more than {REGEX_SECONDS} s; simplify it") from None


def _as_decimal(number: float) -> Fraction:
    """The number as it is written, so that 1.1 is within 0.1 of 1."""
    return Fraction(repr(number) if isinstance(number, float) else number)


def _is_near(actual: Any, centre: float, within: float) -> bool:
    if not is_number(actual):
        return False
    if any(isinstance(number, float) and not math.isfinite(number) for number in (actual, centre, within)):
        return False
    return abs(_as_decimal(actual) - _as_decimal(centre)) <= _as_decimal(within)


def _fits_matcher(name: str, matcher: dict[str, Any], actual: Any) -> bool:
    operand = matcher[name]
    if name == "$any_of":
        return any(difference(option, actual) is None for option in operand)
    if name == "$matches":
        return isinstance(actual, str) and search(operand, actual)
    return _is_near(actual, operand, matcher["$within"])


def difference(expected: Any, actual: Any, path: str = "", *, literal: bool = False) -> Difference | None:
    """The first place where the values differ. They compare as JSON does: 1 is 1.0, but neither true nor "1"."""
    name = None if literal else matcher_of(expected)
    if name == "$literal":
        return difference(expected[name], actual, path, literal=True)
    if name == "$optional":
        return None if actual is ABSENT else difference(expected[name], actual, path)
    if name:
        same = _fits_matcher(name, expected, actual)
    elif isinstance(expected, dict) and isinstance(actual, dict):
        for key in expected | actual:
            found = difference(expected.get(key, ABSENT), actual.get(key, ABSENT), f"{path}.{key}", literal=literal)
            if found:
                return found
        return None
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) >= len(actual):
        for index, (wanted, given) in enumerate(zip_longest(expected, actual, fillvalue=ABSENT)):
            if found := difference(wanted, given, f"{path}[{index}]", literal=literal):
                return found
        return None
    else:
        same = isinstance(expected, bool) == isinstance(actual, bool) and expected == actual
    return None if same else Difference(path, expected, actual)


def argument_differences(expected: dict[str, Any], arguments: Any) -> list[Difference]:
    """The first difference in each expected argument. Other arguments don't count."""
    given = arguments if isinstance(arguments, dict) else {}
    return [found for key, value in expected.items() if (found := difference(value, given.get(key, ABSENT), key))]


def result_difference(expected: Any, result: Any) -> Difference | None:
    """Where a tool's result differs from the expected one.

    Most frameworks turn a result into text, so it matches as it came, as the JSON in it, or as JSON text.
    """
    as_it_came = difference(expected, result, "result")
    if as_it_came is None:
        return None
    if not isinstance(result, str):
        matches_as_text = result is not None and difference(expected, as_text(result)) is None
        return None if matches_as_text else as_it_came
    try:
        parsed = load_json(result)
    except ValueError:
        return as_it_came
    as_parsed = difference(expected, parsed, "result")
    # Within a mapping or a list, it can name the key that differs.
    return as_parsed if as_parsed is None or isinstance(parsed, dict | list) else as_it_came
