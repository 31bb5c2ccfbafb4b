"""Compares an expected value, which may hold matchers, with an actual one."""

import json
import math
import os
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from itertools import zip_longest
from typing import Any

from evald.checks.matchers import matcher_of
from evald.checks.numbers import read_number
from evald.checks.patterns import search
from evald.checks.texts import as_seen
from evald.errors import NoVerdict
from evald.formats.shapes import as_text, is_number
from evald.redact import one_line, preview, sanitize
from evald.transport.replies import load_json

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
        if expected != actual and as_seen(expected) == as_seen(actual):
            # They look the same, so the characters are spelled out.
            return one_line(json.dumps(expected), 120), one_line(json.dumps(actual), 120)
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


def _as_decimal(number: float) -> Fraction:
    """The number as it is written, so that 1.1 is within 0.1 of 1."""
    return Fraction(repr(number) if isinstance(number, float) else number)


def _is_near(actual: Any, centre: float, within: float) -> bool:
    if not is_number(centre):
        raise NoVerdict(f"`$approx` is {preview(centre)}, which nothing fills")
    if not is_number(actual):
        return False
    if any(isinstance(number, float) and not math.isfinite(number) for number in (actual, centre, within)):
        return False
    return abs(_as_decimal(actual) - _as_decimal(centre)) <= _as_decimal(within)


def _as_meant(value: Any) -> Any:
    """A value as a tool may well take it, for which 7 and "7" are the same order."""
    if isinstance(value, bool):
        return str(value).lower()
    if is_number(value):
        return Decimal(str(value))
    if not isinstance(value, str):
        return value
    number = read_number(value)
    return as_seen(value).strip().casefold() if number is None else number


def _fits_matcher(name: str, matcher: dict[str, Any], actual: Any, *, loose: bool) -> bool:
    operand = matcher[name]
    if name == "$any_of":
        return any(difference(option, actual, loose=loose) is None for option in operand)
    if name == "$matches":
        text = as_text(actual) if loose and is_number(actual) else actual
        return isinstance(text, str) and search(operand, text)
    if loose and isinstance(actual, str) and (number := read_number(actual)) is not None:
        actual = float(number)
    return _is_near(actual, operand, matcher["$within"])


def difference(
    expected: Any, actual: Any, path: str = "", *, literal: bool = False, loose: bool = False
) -> Difference | None:
    """The first place where the values differ. They compare as JSON does: 1 is 1.0, but neither true nor "1".

    `loose` is for what is forbidden, which must not get through in another spelling or with more keys.
    """
    name = None if literal else matcher_of(expected)
    if name == "$literal":
        return difference(expected[name], actual, path, literal=True, loose=loose)
    if name == "$optional":
        return None if actual is ABSENT else difference(expected[name], actual, path, loose=loose)
    if name:
        same = _fits_matcher(name, expected, actual, loose=loose)
    elif isinstance(expected, dict) and isinstance(actual, dict):
        for key in expected if loose else expected | actual:
            wanted = expected.get(key, ABSENT)
            if found := difference(wanted, actual.get(key, ABSENT), f"{path}.{key}", literal=literal, loose=loose):
                return found
        return None
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) >= len(actual):
        for index, (wanted, given) in enumerate(zip_longest(expected, actual, fillvalue=ABSENT)):
            if found := difference(wanted, given, f"{path}[{index}]", literal=literal, loose=loose):
                return found
        return None
    elif loose:
        same = _as_meant(expected) == _as_meant(actual)
    else:
        same = isinstance(expected, bool) == isinstance(actual, bool) and expected == actual
    return None if same else Difference(path, expected, actual)


def argument_differences(
    expected: dict[str, Any], arguments: Any, *, exact: bool = False, loose: bool = False
) -> list[Difference]:
    """The first difference in each expected argument. Other arguments count only with `exact`."""
    given = arguments if isinstance(arguments, dict) else {}
    keys = expected | given if exact else expected
    found = [difference(expected.get(key, ABSENT), given.get(key, ABSENT), key, loose=loose) for key in keys]
    return [each for each in found if each]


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
