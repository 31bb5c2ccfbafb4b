"""What a spreadsheet's headings mean, and how the cells under each are read."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from evald.config.case import CaseConfig, Mute, OutputChecks
from evald.config.case_files import strict_json
from evald.config.hooks import Hook
from evald.fields import InvalidValue
from evald.redact import preview

PARTS: dict[str, Any] = {"output": OutputChecks, "mute": Mute, "setup": Hook, "teardown": Hook}
HEADINGS = [*CaseConfig.model_fields, *(f"{key}.{part}" for key, model in PARTS.items() for part in model.model_fields)]
# What follows the dot is the user's own name, as in `context.user_id`.
OPEN_KEYS = ("context", "expected_tool_call_arguments")

# Spreadsheets save a boolean in the language of their menus.
BOOLEANS = {
    **dict.fromkeys(("1.0", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"), True),
    **dict.fromkeys(("0.0", "falsch", "faux", "falso", "onwaar"), False),
}
QUOTES = "\"'“”‘’„"
LOOKS_LIKE_A_LIST = re.compile(rf"\[\s*[{QUOTES}].+[{QUOTES}]\s*(?:,|\]|$)", re.DOTALL)
UNQUOTED_LIST = re.compile(r"\[[^\[\],;]+[,;][^\[\]]+\]")
BRACKETED_NAME = re.compile(rf"[{QUOTES}]?(\w[\w ./-]*)[{QUOTES}]?")
ONE_GROUP = re.compile(r"[1-9][0-9]{0,2}([.,])[0-9]{3}")
GROUPED = re.compile(r"([1-9][0-9]{0,2}([.,\s'’])[0-9]{3}(?:\2[0-9]{3})*)((?!\2)[.,][0-9]+)?")


def _boolean(cell: str) -> Any:
    return BOOLEANS.get(cell.lower(), cell)


def _mapping(cell: str) -> Any:
    if not cell.startswith("{"):
        raise InvalidValue(f"should be a JSON object, not {preview(cell, 40)}", 'Write it as {"key": "value"}.')
    return strict_json.parse(cell)


def _output(cell: str) -> Any:
    if not cell.startswith("{"):
        suggestion = "For plain text, head the column `output.contains`, `output.equals` or `expected_output`."
        raise InvalidValue(f"should be a JSON object of checks, not {preview(cell, 40)}", suggestion)
    return strict_json.parse(cell)


def _json(cell: str) -> Any:
    return strict_json.parse(cell) if cell.startswith(("[", "{")) else cell


def _names(cell: str) -> Any:
    """Names with no brackets are left for the case's model to part, as in YAML."""
    try:
        return _json(cell)
    except InvalidValue:
        # `[a, b]` as in YAML, and `['a', 'b']` as pandas saves a list.
        names = [BRACKETED_NAME.fullmatch(name.strip()) for name in re.split("[,;\n]", cell[1:-1])]
        if cell[0] + cell[-1] == "[]" and all(names):
            return [name[1] for name in names if name]
        raise


def _turns(cell: str) -> Any:
    """Only a JSON list of texts is a list: `[1, 2]` and `[urgent] Help` are what they say."""
    try:
        value = strict_json.parse(cell) if cell.startswith("[") else None
    except InvalidValue:
        return cell
    return value if value and all(isinstance(item, str) for item in value) else cell


def _texts(cell: str) -> Any:
    # Taken for one text, a mistyped list would make `not_contains` pass for ever.
    if LOOKS_LIKE_A_LIST.match(cell):
        return strict_json.parse(cell)
    return _turns(cell)


def _banned_texts(cell: str) -> Any:
    """Several that are taken for one would never be found, and so never fail."""
    value = _texts(cell)
    if value is cell and ("\n" in cell or UNQUOTED_LIST.fullmatch(cell)):
        suggestion = 'Write a JSON list: ["first", "second"], or ["one\\ntext"].'
        raise InvalidValue(f"{preview(cell, 40)} can be one text or several", suggestion)
    return value


def _number(cell: str, *, sure_mark: str | None) -> str:
    """`1,500` and `1.500` can each be read in two ways, unless the mark is the `sure_mark`."""
    if (one_group := ONE_GROUP.fullmatch(cell)) and one_group[1] != sure_mark:
        whole, fraction = cell.split(one_group[1])
        readings = f"{whole}{fraction} or {float(f'{whole}.{fraction}'):g}"
        raise InvalidValue(f"{preview(cell)} can mean {readings}", "Write no thousands mark, and not three decimals.")
    if one_group and sure_mark == ".":
        return cell
    if grouped := GROUPED.fullmatch(cell):
        cell = grouped[1].replace(grouped[2], "") + (grouped[3] or "")
    return cell.replace(",", ".") if re.fullmatch("[0-9]*,[0-9]+", cell) else cell


CELL_READERS: dict[str, Callable[[str], Any]] = {
    "input": _turns,
    "output": _output,
    **dict.fromkeys(("tags", "expected_tool_calls", "forbidden_tool_calls"), _names),
    **dict.fromkeys(("allow_additional_tool_calls", "exact_match", "order_matters"), _boolean),
    **dict.fromkeys(("output.contains", "output.matches"), _texts),
    "output.not_contains": _banned_texts,
    **dict.fromkeys((*OPEN_KEYS, "mute", "setup", "teardown", "output.json_schema"), _mapping),
    **dict.fromkeys(("setup.command", "teardown.command"), _json),
}
NUMBERS = ("timeout_seconds", "max_seconds", "judge_threshold", "max_tokens")


@dataclass(frozen=True, slots=True)
class Column:
    key: str
    part: str | None = None

    def __str__(self) -> str:
        return f"{self.key}.{self.part}" if self.part else self.key

    def read(self, cell: str, delimiter: str) -> Any:
        """Raises Invalid. Whatever stays text is checked by the case's model."""
        if self.key in NUMBERS or (self.key in PARTS and self.part in NUMBERS):
            # Where commas part the cells, a point parts decimals and a comma thousands.
            usual_mark = "," if self.key == "max_tokens" else "."
            return _number(cell.strip(), sure_mark=usual_mark if delimiter == "," else None)
        is_arguments = self.key == "expected_tool_call_arguments" and self.part
        reader = _json if is_arguments else CELL_READERS.get(str(self))
        if reader is None:
            return cell
        value = reader(bare := cell.strip())
        return cell if value is bare else value


def _letters(heading: str) -> str:
    return re.sub(r"[\s_.\ufeff\u200b-]", "", unicodedata.normalize("NFKC", heading)).casefold()


_COLUMNS = {_letters(heading): Column(*heading.split(".")) for heading in HEADINGS}


def column_named(heading: str) -> Column | None:
    """Letter case, spaces and dashes don't matter: `Output Contains` is `output.contains`."""
    key, _, part = heading.partition(".")
    if (column := _COLUMNS.get(_letters(key))) and column.key in OPEN_KEYS and part.strip():
        return Column(column.key, part.strip())
    return _COLUMNS.get(_letters(heading))
