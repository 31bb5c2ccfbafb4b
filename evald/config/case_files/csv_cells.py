"""What a spreadsheet's headings mean. The columns, and how each is read, follow from the types of a case's keys."""

import functools
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic.fields import FieldInfo

from evald.config.case import CaseConfig
from evald.config.case_files import csv_values
from evald.config.field_types import is_mapping, main_type, model_in, parts_of
from evald.fields import NameList
from evald.suggestions import meant_key

CellReader = Callable[[str], Any]

# Columns whose cells need more care than their type says.
SPECIAL_READERS: dict[str, CellReader] = {
    "input": csv_values.read_text_or_list,
    "criteria": csv_values.read_text_or_list,
    "turns": csv_values.read_entries,
    "checks": csv_values.read_entries,
    "output": csv_values.read_output_rules,
    "output.not_contains": csv_values.read_banned_texts,
    "output.not_matches": csv_values.read_banned_texts,
    "output.contains_any": csv_values.read_alternatives,
    "setup.command": csv_values.read_json,
    "teardown.command": csv_values.read_json,
}


@functools.cache
def _fields() -> dict[str, FieldInfo]:
    """By heading. A key that holds a model also has a column for each of that model's keys."""
    keys = CaseConfig.config_keys()
    parts: dict[str, FieldInfo] = {}
    for key, field in keys.items():
        if is_mapping(field) and (model := model_in(main_type(field))):
            parts |= {f"{key}.{part}": inner for part, inner in model.model_fields.items()}
    return keys | parts


def known_headings() -> list[str]:
    """Every column that a file of cases may have, other than those that name a key of the user's own."""
    return list(_fields())


def meant_heading(heading: str) -> str | None:
    """The column that an unknown heading was likely meant to be. It may be a rule of `output` without that word."""
    headings = known_headings()
    return meant_key(heading, headings) or meant_key(f"output.{heading}", headings)


def _has_open_keys(key: str) -> bool:
    """Whether what follows the dot is the user's own name, as in `context.user_id`."""
    return main_type(_fields()[key]) is dict


@functools.cache
def _reader_for(heading: str) -> CellReader | None:
    """None for a column of plain text."""
    if heading in SPECIAL_READERS:
        return SPECIAL_READERS[heading]
    field = _fields().get(heading)
    if field is None:
        holder = _fields()[heading.partition(".")[0]]
        return csv_values.read_json if tuple in parts_of(holder) or list in parts_of(holder) else None
    if any(part is NameList for part in parts_of(field)):
        return csv_values.read_names
    if is_mapping(field):
        return csv_values.read_mapping
    if main_type(field) in (tuple, list, set, frozenset):
        return csv_values.read_texts
    return csv_values.read_boolean if main_type(field) is bool else None


@functools.cache
def _number_type(heading: str) -> type | None:
    kind = main_type(_fields()[heading]) if heading in _fields() else None
    return kind if kind in (int, float) else None


@dataclass(frozen=True, slots=True)
class Column:
    """A column of a file of cases: one key of a case, or one part of that key's value."""

    key: str
    part: str | None = None

    def __str__(self) -> str:
        return f"{self.key}.{self.part}" if self.part else self.key

    def read(self, cell: str, delimiter: str) -> Any:
        """The value of one cell. Raises InvalidValue. Whatever stays text is checked by the case's model."""
        bare = cell.strip()
        if str(self) == "output.number":
            return csv_values.read_numbers(bare, decimal_point=delimiter == ",")
        if number_type := _number_type(str(self)):
            # Where commas separate the cells, a point marks decimals and a comma thousands.
            usual_mark = "," if number_type is int else "."
            return csv_values.read_number(bare, sure_mark=usual_mark if delimiter == "," else None)
        reader = _reader_for(str(self))
        value = reader(bare) if reader else bare
        # Text keeps the spaces around it.
        return cell if value is bare else value


def _letters(heading: str) -> str:
    return re.sub(r"[\s_.\ufeff\u200b-]", "", unicodedata.normalize("NFKC", heading)).casefold()


@functools.cache
def _columns() -> dict[str, Column]:
    return {_letters(heading): Column(*heading.split(".")) for heading in known_headings()}


def column_named(heading: str) -> Column | None:
    """The column that a heading means. Letter case, spaces and dashes don't matter, as in `Output Contains`."""
    key, _, part = heading.partition(".")
    holder = _columns().get(_letters(key))
    if holder and not holder.part and part.strip() and _has_open_keys(holder.key):
        return Column(holder.key, part.strip())
    return _columns().get(_letters(heading))
