"""Lets a `context.KEY` cell, which is always text, stand for a number among a row's expected arguments."""

import json
import re
from typing import Any

from evald.config.placeholders import PLACEHOLDER

# As JSON writes one, so `007` is only text.
PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]{1,15})?")
KEYS_WITH_ARGUMENTS = ("expected_tool_calls", "expected_tool_call_arguments", "turns")
KEYS_OF_VALUES = ("arguments", "result", "expected_tool_call_arguments")


def _widened(value: Any, numbers: dict[str, Any], *, is_compared: bool) -> Any:
    if isinstance(value, list):
        return [_widened(item, numbers, is_compared=is_compared) for item in value]
    if isinstance(value, dict):
        return {
            key: item
            if key.startswith("$") or key == "checks"
            else _widened(item, numbers, is_compared=is_compared or key in KEYS_OF_VALUES)
            for key, item in value.items()
        }
    whole = PLACEHOLDER.fullmatch(value) if is_compared and isinstance(value, str) else None
    return {"$any_of": [value, numbers[whole[1]]]} if whole and whole[1] in numbers else value


def with_cells_as_numbers_too(case: dict[str, Any], cells: dict[str, str]) -> dict[str, Any]:
    """The case in which an argument that is one of these cells, by its heading, fits the number as well as the text."""
    numbers = {heading: json.loads(cell) for heading, cell in cells.items() if PLAIN_NUMBER.fullmatch(cell)}
    if not numbers:
        return case
    with_arguments = {key: case[key] for key in KEYS_WITH_ARGUMENTS if key in case}
    widened: dict[str, Any] = _widened(with_arguments, numbers, is_compared=False)
    return case | widened
