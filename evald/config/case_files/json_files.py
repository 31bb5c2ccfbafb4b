"""Cases as JSON: one on each line, or a list of them."""

import json
import re
from collections.abc import Iterator
from typing import Any

from evald.config.case_files import strict_json
from evald.fields import InvalidValue

# With the byte-order mark, which files that were joined end to end have in their middle.
SPACE = " \t\n\u00a0\ufeff"
GAP = re.compile(f"[{SPACE}]*")
WRAPPER = re.compile(r'\{\s*"cases"\s*:\s*(?=\[)')
SPANS_LINES = re.compile(rf'{GAP.pattern}(?:\[|\{{[ \t]*\n|\{{\s*"cases")')


def _as_case(value: Any) -> Any:
    if not isinstance(value, dict):
        return InvalidValue("a case should be a JSON object", 'Write it as {"input": ..., "expected_output": ...}.')
    if "cases" in value:
        return InvalidValue(
            "`cases` should be a list, and the object's only key", "Settings belong in the suite's file."
        )
    # An export of a table has null where the cell was empty.
    if None in value.values():
        return {key: item for key, item in value.items() if item is not None}
    return value


def read_lines(text: str) -> Iterator[tuple[int, Any]]:
    """Yield each line's number with its case or an InvalidValue. A file that is one document is read as such."""
    if SPANS_LINES.match(text):
        yield from read_document(text)
        return
    # Not `splitlines`, which also breaks at characters that JSON allows inside a text.
    for number, line in enumerate(text.split("\n"), 1):
        line = line.strip(SPACE)
        if not line:
            continue
        try:
            yield number, _as_case(strict_json.parse(line))
        except InvalidValue as fault:
            yield number, fault


class _JsonDocument:
    """Steps over the outer list by itself, because the parser doesn't say on which line an item starts."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._position = 0
        self.line = 1
        self._move(0)

    def _move(self, position: int) -> None:
        gap = GAP.match(self._text, position)
        assert gap
        self.line += self._text.count("\n", self._position, gap.end())
        self._position = gap.end()

    def _take(self, mark: str) -> bool:
        found = self._text.startswith(mark, self._position)
        if found:
            self._move(self._position + 1)
        return found

    def _case(self) -> tuple[int, Any]:
        line = self.line
        value, end = strict_json.value_at(self._text, self._position)
        self._move(end)
        return line, _as_case(value)

    def _list(self) -> Iterator[tuple[int, Any]]:
        if self._take("]"):
            return
        yield self._case()
        while self._take(","):
            yield self._case()
        if not self._take("]"):
            raise json.JSONDecodeError("Expecting ',' or ']'", self._text, self._position)

    def cases(self) -> Iterator[tuple[int, Any]]:
        while self._position < len(self._text):
            if wrapper := WRAPPER.match(self._text, self._position):
                self._move(wrapper.end())
            if self._take("["):
                yield from self._list()
            else:
                yield self._case()
            if wrapper and not self._take("}"):
                raise InvalidValue("expected `}` after the list of `cases`", "Settings belong in the suite's file.")


def read_document(text: str) -> Iterator[tuple[int, Any]]:
    """Yield each case with its line, from a list of cases, `{"cases": [...]}`, or cases one after another."""
    document = _JsonDocument(text)
    try:
        yield from document.cases()
    except json.JSONDecodeError as error:
        yield error.lineno, strict_json.syntax_fault(error)
    except InvalidValue as fault:
        yield document.line, fault
