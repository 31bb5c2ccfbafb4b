"""Finds unquoted YAML numbers that may be meant as text, such as the postcode `01234`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from evald.config.faults import ConfigFault
from evald.redact import one_line

# `19.90`, `1e6` and `2.5e-3` are how amounts are written, so they are not among these.
LOOKS_LIKE_AN_ID = re.compile(
    r"""[-+]?0[0-9eE].*                          # a leading zero: 01234, 01.02
      | \+[0-9]+                                 # a phone number
      | 0[xo].*                                  # an address or a colour
      | [0-9]{4,}[eE][0-9]+ | [0-9]{2,}[eE][0-9]{2,}  # a short hash: 1234e56""",
    re.VERBOSE,
)
# These say that their value is a number.
NUMERIC_KEYS = ("$approx", "$within")
# In a JSON Schema, all other numbers are limits.
SCHEMA_VALUES = ("const", "enum")


@dataclass(frozen=True, slots=True)
class AmbiguousNumber:
    """One such number in a validated model, with the keys that lead to it."""

    keys: tuple[str, ...]
    fault: ConfigFault


def _leaves(value: Any, keys: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each value in a model that holds no others, with the keys that lead to it."""
    if isinstance(value, BaseModel):
        for name, field in type(value).model_fields.items():
            # A case holds its checks in a field that is no key of the config.
            yield from _leaves(getattr(value, name), keys if field.exclude else (*keys, field.alias or name))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, (*keys, key))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item, keys)
    else:
        yield keys, value


def _must_be_a_number(keys: tuple[str, ...]) -> bool:
    if keys[-1] in NUMERIC_KEYS or keys[-2:] == ("output", "number"):
        return True
    return "json_schema" in keys and set(keys).isdisjoint(SCHEMA_VALUES)


class AmbiguousNumbers:
    """Collects them while files are parsed, and then finds those that a model has kept.

    Validation turns one into its spelling where text is wanted, and into a plain number where a number is. So those
    that are left stand where any value may, and nothing tells which was meant.
    """

    def __init__(self) -> None:
        # By `id`. The number is kept too, so that its id isn't used again.
        self._places: dict[int, tuple[Any, Path, int]] = {}

    def note(self, number: Any, file: Path, line: int) -> None:
        """Remember where a number is written, if its spelling makes it ambiguous."""
        if LOOKS_LIKE_AN_ID.fullmatch(number.spelling):
            self._places[id(number)] = (number, file, line)

    def kept_in(self, model: BaseModel) -> Iterator[AmbiguousNumber]:
        """Those that the model holds as values."""
        if not self._places:
            return
        for keys, value in _leaves(model):
            if id(value) in self._places and not _must_be_a_number(keys):
                yield AmbiguousNumber(keys, self._fault(keys, *self._places[id(value)]))

    @staticmethod
    def _fault(keys: tuple[str, ...], number: Any, file: Path, line: int) -> ConfigFault:
        key = next(key for key in reversed(keys) if not key.startswith("$"))
        written = one_line(number.spelling, 60)
        plain = one_line(str(number), 60)
        message = f"`{key}: {written}` is ambiguous, as YAML reads it as the number {plain}"
        return ConfigFault(file, line, message, f'Put it in quotes, as "{written}", or write {plain} for the number.')
