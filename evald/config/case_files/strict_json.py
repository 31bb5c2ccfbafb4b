"""JSON without what Python's parser lets through: a repeated key, NaN, Infinity, and nesting of any depth."""

import json
import math
from collections import Counter
from typing import Any

from evald.config.scalars import spelled
from evald.config.text_file import MAX_NESTING
from evald.fields import InvalidValue
from evald.redact import one_line


def _too_deep() -> InvalidValue:
    return InvalidValue(f"nested deeper than the limit of {MAX_NESTING} levels", "Flatten it.")


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        counts = Counter(key for key, _ in pairs)
        key = max(counts, key=lambda key: counts[key])
        raise InvalidValue(f"duplicate key `{one_line(key, 80)}`", "Keep one of the two.")
    return mapping


def _finite(text: str) -> int | float:
    number = float(text)
    if not math.isfinite(number):
        raise InvalidValue(f"{one_line(text, 40)} isn't a finite number", "Write a number, or put text in quotes.")
    return spelled(number, text)


_DECODER = json.JSONDecoder(object_pairs_hook=_mapping, parse_float=_finite, parse_constant=_finite)


def _check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_NESTING):
        holders = (item.values() if isinstance(item, dict) else item for item in level)
        level = [item for holder in holders for item in holder if isinstance(item, dict | list)]
        if not level:
            return
    raise _too_deep()


def value_at(text: str, start: int) -> tuple[Any, int]:
    """The value that starts there, and where it ends. Raises JSONDecodeError for bad syntax, else InvalidValue."""
    try:
        value, end = _DECODER.raw_decode(text, start)
    except RecursionError:
        raise _too_deep() from None
    except (json.JSONDecodeError, InvalidValue):
        raise
    except ValueError:
        raise InvalidValue("a number has too many digits", "Put it in quotes.") from None
    # Counting brackets is far cheaper than a walk, and few cases have this many.
    brackets = text.count("{", start, end) + text.count("[", start, end)
    if brackets > MAX_NESTING and not isinstance(value, str):
        _check_depth(value)
    return value, end


def syntax_fault(error: json.JSONDecodeError) -> InvalidValue:
    """Reword the parser's error, with a suggestion for the likeliest mistake."""
    before = error.doc[: error.pos].rstrip()
    rest = error.doc[error.pos :].lstrip()
    if rest.startswith(("//", "/*", "#", "```")):
        suggestion = "Remove the comment or code fence: JSON has none."
    elif (before.endswith(",") and rest[:1] in ("", "]", "}")) or rest == "," or "trailing comma" in error.msg:
        suggestion = "Remove the comma after the last item."
    elif rest.startswith(("'", "“", "”", "‘", "„")):
        suggestion = 'Use straight double quotes: "text".'
    elif "escape" in error.msg:
        suggestion = "Write a backslash twice."
    elif "control character" in error.msg:
        suggestion = r"Close the quote, or write a line break as \n and a tab as \t."
    else:
        suggestion = "Check the quotes, commas and brackets."
    problem = error.msg.removesuffix(" at")
    return InvalidValue(f"not valid JSON: {problem[0].lower()}{problem[1:]} at character {error.colno}", suggestion)


def parse(text: str) -> Any:
    """Parse text that is one value, with no space around it. Raises InvalidValue."""
    try:
        value, end = value_at(text, 0)
        if end < len(text):
            raise json.JSONDecodeError("Extra data", text, end)
    except json.JSONDecodeError as error:
        raise syntax_fault(error) from None
    return value
