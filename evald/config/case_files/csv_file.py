"""Cases as a spreadsheet saves them. Rows are numbered as it shows them, so a cell of many lines counts once."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count, islice
from typing import Any

from evald.config.case_files.csv_cells import Column, column_named, known_headings, meant_heading
from evald.config.case_files.csv_context import with_cells_as_numbers_too
from evald.config.text_file import MAX_FILE_BYTES
from evald.fields import InvalidValue
from evald.redact import one_line, preview
from evald.suggestions import list_choices

DELIMITERS = ",;\t|"
DECLARED_DELIMITER = re.compile(r'"?sep=([^\w\n" ])', re.IGNORECASE)
HEADER_WITHIN_ROWS = 100
MAX_COLUMNS = 1000
NOTE_MARK = "#"
NAME_COLUMN = Column("name")
INPUT_COLUMNS = frozenset({Column("input"), Column("turns")})


def _reader(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    # The module's only switch for this is process-wide, and its default is 128 KB.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))
    # Unless it is strict, a stray quote swallows the rows after it.
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)


@dataclass(frozen=True, slots=True)
class _CsvHeader:
    row: int
    delimiter: str
    headings: list[str]


def _trimmed(cell: str) -> str:
    """A cell of several lines keeps its indentation."""
    if "\n" in cell and not cell.isspace():
        return cell
    return cell.strip()


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str] | None]]:
    """The number and the cells of each row that holds anything. The cells are None if its quotes are broken."""
    file = io.StringIO(text)
    reader = _reader(file, delimiter)
    for number in count(1):
        start = file.tell()
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            try:
                # It may only be spaces that an editor left after the row's last quote.
                cells = next(_reader([text[start : file.tell()].rstrip()], delimiter))
            except csv.Error:
                yield number, None
                continue
        if "".join(cells).strip():
            yield number, [_trimmed(cell) for cell in cells]


def _columns_in(cells: list[str]) -> list[Column]:
    filled = islice(filter(None, cells), MAX_COLUMNS)
    return [column for cell in filled if (column := column_named(cell))]


def _names_two_columns(cells: list[str]) -> bool:
    return len(_columns_in(cells)) >= 2


def _names_the_input(cells: list[str]) -> bool:
    return not INPUT_COLUMNS.isdisjoint(_columns_in(cells))


def _find_header(text: str, is_header: Callable[[list[str]], bool]) -> _CsvHeader | None:
    """The first row that is a header, under the delimiter that finds it soonest."""
    declared = DECLARED_DELIMITER.match(text)
    delimiters = declared[1] if declared else DELIMITERS
    found = []
    for delimiter in delimiters:
        for number, cells in islice(_rows(text, delimiter), HEADER_WITHIN_ROWS):
            if cells and is_header(cells):
                found.append(_CsvHeader(number, delimiter, cells))
                break
    return min(found, key=lambda header: (header.row, -len(header.headings)), default=None)


def _unknown_column(heading: str) -> InvalidValue:
    shown = one_line(heading, 80)
    as_notes = f"If it holds notes, head it `{NOTE_MARK} {shown}`."
    if meant := meant_heading(heading):
        return InvalidValue(f"unknown column `{shown}`", f"Did you mean `{meant}`? {as_notes}")
    return InvalidValue(f"unknown column `{shown}`", f"{as_notes} {list_choices(known_headings(), limit=40)}")


def _letter(index: int) -> str:
    """A column's name in a spreadsheet."""
    letter = chr(ord("A") + index % 26)
    if index < 26:
        return letter
    return _letter(index // 26 - 1) + letter


class _CsvTable:
    """Turns the rows under a header into cases."""

    def __init__(self, text: str, header: _CsvHeader) -> None:
        self._text = text
        self._header_row = header.row
        self._delimiter = header.delimiter
        self._header = header.headings
        self._columns: dict[int, Column] = {}
        self._width = max(index for index, heading in enumerate(header.headings) if heading) + 1

    def _read_header(self) -> Iterator[InvalidValue]:
        if self._width > MAX_COLUMNS:
            yield InvalidValue(
                f"the header has more columns than the limit of {MAX_COLUMNS:,}", "Put a case on each row."
            )
            return
        places: dict[Column, int] = {}
        for index, heading in enumerate(self._header):
            if not heading or heading.startswith(NOTE_MARK):
                continue
            column = column_named(heading)
            if column is None:
                yield _unknown_column(heading)
            elif column in places:
                where = f"{_letter(places[column])} and {_letter(index)}"
                yield InvalidValue(f"duplicate column `{column}`, in {where}", "Keep one of the two.")
            else:
                places[column] = index
        self._columns = {index: column for column, index in places.items()}

    def _missing_columns(self) -> list[InvalidValue]:
        if INPUT_COLUMNS.isdisjoint(self._columns.values()):
            return [InvalidValue("the header has no `input` column", "Add it.")]
        return []

    @cached_property
    def _has_names(self) -> bool:
        return NAME_COLUMN in self._columns.values()

    @cached_property
    def _evenly_padded(self) -> bool:
        """Whether all rows are equally wide. If only some have an extra cell, their cells have slipped to the right."""
        rows = _rows(self._text, self._delimiter)
        widths = [len(cells) for number, cells in rows if cells and number > self._header_row]
        return len(widths) > 1 and len(set(widths)) == 1

    def _check_shape(self, cells: list[str]) -> None:
        extra = cells[len(self._header) :]
        if len(cells) < self._width or any(extra) or (extra and not self._evenly_padded):
            noun = "cells" if len(cells) > 1 else "cell"
            message = f"the row has {len(cells)} {noun}, and the header {len(self._header)}"
            if extra:
                raise InvalidValue(message, f"Put a cell in quotes if it holds {preview(self._delimiter)}.")
            raise InvalidValue(message, "Give each column a cell, even an empty one, or remove the row.")
        for index, (heading, cell) in enumerate(zip(self._header, cells, strict=False)):
            if cell and not heading:
                message = f"column {_letter(index)} holds {preview(cell, 40)}, but has no heading"
                raise InvalidValue(message, f"Give it one. A column of notes starts with `{NOTE_MARK}`.")

    def _case(self, cells: list[str]) -> dict[str, Any]:
        self._check_shape(cells)
        case: dict[str, Any] = {}
        parts: list[tuple[Column, Any]] = []
        for index, column in self._columns.items():
            if not cells[index]:
                continue
            try:
                value = column.read(cells[index], self._delimiter)
            except InvalidValue as fault:
                raise InvalidValue(f"column `{column}`: {fault}", fault.suggestion) from None
            if column.part:
                parts.append((column, value))
            else:
                case[column.key] = value
        if self._has_names and "name" not in case:
            # As under a merged cell, or where a row has slipped.
            suggestion = "Give it one, or remove the column to have every case named after its input."
            raise InvalidValue("the row has no `name`", suggestion)
        for column, value in parts:
            whole = case.setdefault(column.key, {})
            if column.part in whole:
                raise InvalidValue(f"`{column}` is also given in the column `{column.key}`", "Keep one of the two.")
            whole[column.part] = value
        of_context = {str(column): value for column, value in parts if column.key == "context"}
        return with_cells_as_numbers_too(case, of_context)

    def _could_be_a_case(self, cells: list[str]) -> bool:
        filled = {column for index, column in self._columns.items() if index < len(cells) and cells[index]}
        if INPUT_COLUMNS.isdisjoint(filled) or DECLARED_DELIMITER.match(self._delimiter.join(cells)):
            return False
        if self._has_names:
            return NAME_COLUMN in filled and len(filled) > 2
        # In a table of one column, nothing tells a title from a case.
        return len(filled) > 1 or len(self._columns) == 1

    def _repeats_header(self, cells: list[str]) -> bool:
        """Whether the row is the same header again, as where two exports were joined."""
        return all(index < len(cells) and column_named(cells[index]) == it for index, it in self._columns.items())

    def _is_another_header(self, cells: list[str]) -> bool:
        headings = [cell for cell in cells if cell and not cell.startswith(NOTE_MARK)]
        columns = {column_named(heading) for heading in headings}
        if None in columns or INPUT_COLUMNS.isdisjoint(columns):
            return False
        return NAME_COLUMN in columns or (len(columns) > 1 and not self._has_names)

    def cases(self) -> Iterator[tuple[int, Any]]:
        faults = list(self._read_header()) or self._missing_columns()
        if faults:
            yield from ((self._header_row, fault) for fault in faults)
            return
        for number, cells in _rows(self._text, self._delimiter):
            if cells is None:
                suggestion = 'Put the whole cell in quotes, and write each quote inside it twice: "say ""hi""".'
                yield number, InvalidValue("a quote isn't closed, or text follows the closing one", suggestion)
                # There is no way to tell where the next row starts.
                return
            if number < self._header_row:
                if self._could_be_a_case(cells):
                    message = f"the row looks like a case, but is above the header in row {self._header_row}"
                    yield number, InvalidValue(message, "Move the header up. A title belongs in one cell.")
            elif self._repeats_header(cells):
                continue
            elif self._is_another_header(cells):
                message = f"the row is a header with other columns than the one in row {self._header_row}"
                yield number, InvalidValue(message, "Give each table a file of its own, or put them under one header.")
                return
            else:
                try:
                    yield number, self._case(cells)
                except InvalidValue as fault:
                    yield number, fault


def read(text: str) -> Iterator[tuple[int, Any]]:
    """Yield each row's number with its case, or with an InvalidValue that says why it isn't one."""
    if header := _find_header(text, _names_two_columns) or _find_header(text, _names_the_input):
        yield from _CsvTable(text, header).cases()
    elif text.strip():
        message = f"no header names the columns in the first {HEADER_WITHIN_ROWS} rows"
        yield 1, InvalidValue(message, "Head them with case keys, such as `input,expected_output`.")
