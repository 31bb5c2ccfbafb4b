"""Compares an expected value, which may hold matchers, with an actual one."""

import math
import os
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from evald.config.matchers import is_number, matcher_of
from evald.errors import NoVerdict
from evald.formats.shapes import as_text
from evald.redact import preview, sanitize
from evald.transport.replies import load_json

REGEX_SECONDS = 1
ABSENT: Any = object()
# How much two texts may share at their start, and still be seen to differ in their previews.
MAX_SHARED_SHOWN = 40


def contrast(expected: Any, actual: Any) -> tuple[str, str]:
    """Previews of both. Long texts start near where they part."""
    if isinstance(expected, str) and isinstance(actual, str):
        expected, actual = sanitize(expected), sanitize(actual)
        if (shared := len(os.path.commonprefix([expected, actual]))) > MAX_SHARED_SHOWN:  # noqa: RUF071 - not paths
            expected, actual = (f"…{text[shared - MAX_SHARED_SHOWN // 2 :]}" for text in (expected, actual))
    return "none" if expected is ABSENT else preview(expected), "none" if actual is ABSENT else preview(actual)


@dataclass(frozen=True, slots=True)
class Difference:
    path: str
    expected: Any
    actual: Any

    def __str__(self) -> str:
        expected, actual = contrast(self.expected, self.actual)
        return f"{self.path}: expected {expected}, got {actual}"


def search(pattern: str, text: str) -> bool:
    # Unlike `re`, this can give up, and an agent's text can make a careless pattern run for years.
    import regex

    try:
        return regex.search(pattern, text, timeout=REGEX_SECONDS) is not None
    except TimeoutError:
        raise NoVerdict(f"the pattern {preview(pattern)} took more than {REGEX_SECONDS} s; simplify it") from None


def _is_near(actual: Any, centre: float, within: float) -> bool:
    if not is_number(actual) or any(isinstance(n, float) and not math.isfinite(n) for n in (actual, centre, within)):
        return False
    # As decimals, so that 1.1 is within 0.1 of 1.
    actual, exact_centre, exact_within = (
        Fraction(repr(n) if isinstance(n, float) else n) for n in (actual, centre, within)
    )
    return bool(abs(actual - exact_centre) <= exact_within)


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
        pairs = ((expected.get(key, ABSENT), actual.get(key, ABSENT), f"{path}.{key}") for key in expected | actual)
        return next(filter(None, (difference(*pair, literal=literal) for pair in pairs)), None)
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) >= len(actual):
        padded = actual + [ABSENT] * (len(expected) - len(actual))
        pairs = ((item, padded[index], f"{path}[{index}]") for index, item in enumerate(expected))
        return next(filter(None, (difference(*pair, literal=literal) for pair in pairs)), None)
    else:
        same = isinstance(expected, bool) == isinstance(actual, bool) and expected == actual
    return None if same else Difference(path, expected, actual)


def argument_differences(expected: dict[str, Any], arguments: Any) -> list[Difference]:
    given = arguments if isinstance(arguments, dict) else {}
    return [found for key, value in expected.items() if (found := difference(value, given.get(key, ABSENT), key))]


def result_difference(expected: Any, result: Any) -> Difference | None:
    """Most frameworks turn a result into text, so it fits as it came, as the JSON in it, or as JSON text."""
    if (as_it_came := difference(expected, result, "result")) is None:
        return None
    if not isinstance(result, str):
        return None if result is not None and difference(expected, as_text(result)) is None else as_it_came
    try:
        parsed = load_json(result)
    except ValueError:
        return as_it_came
    as_parsed = difference(expected, parsed, "result")
    # Within a mapping or a list, it can name the key that differs.
    return as_parsed if as_parsed is None or isinstance(parsed, dict | list) else as_it_came
