"""Reads one cell of a spreadsheet. A reader returns the cell itself if it is plain text, and raises InvalidValue."""

import re
from typing import Any

from evald.config.case_files import strict_json
from evald.fields import InvalidValue
from evald.redact import preview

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


def read_boolean(cell: str) -> Any:
    """True or false, in the words of several languages."""
    return BOOLEANS.get(cell.lower(), cell)


def read_mapping(cell: str) -> Any:
    """A JSON object."""
    if not cell.startswith("{"):
        raise InvalidValue(f"should be a JSON object, not {preview(cell, 40)}", 'Write it as {"key": "value"}.')
    return strict_json.parse(cell)


def read_output_rules(cell: str) -> Any:
    """The `output` column, which people take for the expected text."""
    if not cell.startswith("{"):
        suggestion = "For plain text, head the column `output.contains`, `output.equals` or `expected_output`."
        raise InvalidValue(f"should be a JSON object of checks, not {preview(cell, 40)}", suggestion)
    return strict_json.parse(cell)


def read_json(cell: str) -> Any:
    """A JSON list or object, or else text."""
    return strict_json.parse(cell) if cell.startswith(("[", "{")) else cell


def read_names(cell: str) -> Any:
    """A list of names. Those with no brackets are left for the case's model to split, as in YAML."""
    try:
        return read_json(cell)
    except InvalidValue:
        # `[a, b]` as in YAML, and `['a', 'b']` as pandas saves a list.
        names = [BRACKETED_NAME.fullmatch(name.strip()) for name in re.split("[,;\n]", cell[1:-1])]
        if cell[0] + cell[-1] == "[]" and all(names):
            return [name[1] for name in names if name]
        raise


def read_turns(cell: str) -> Any:
    """One input or several. Only a JSON list of texts is a list: `[1, 2]` and `[urgent] Help` are what they say."""
    try:
        value = strict_json.parse(cell) if cell.startswith("[") else None
    except InvalidValue:
        return cell
    return value if value and all(isinstance(item, str) for item in value) else cell


def read_texts(cell: str) -> Any:
    """One text, or a JSON list of them."""
    # Taken for one text, a mistyped list would make `not_contains` pass for ever.
    if LOOKS_LIKE_A_LIST.match(cell):
        return strict_json.parse(cell)
    return read_turns(cell)


def read_banned_texts(cell: str) -> Any:
    """Texts that must not occur. Several that are taken for one would never be found, and so never fail."""
    value = read_texts(cell)
    if value is cell and ("\n" in cell or UNQUOTED_LIST.fullmatch(cell)):
        suggestion = 'Write a JSON list: ["first", "second"], or ["one\\ntext"].'
        raise InvalidValue(f"{preview(cell, 40)} can be one text or several", suggestion)
    return value


def read_number(cell: str, *, sure_mark: str | None) -> str:
    """A number without its thousands marks. `1,500` and `1.500` are ambiguous, unless the mark is `sure_mark`."""
    one_group = ONE_GROUP.fullmatch(cell)
    if one_group and one_group[1] != sure_mark:
        whole, fraction = cell.split(one_group[1])
        readings = f"{whole}{fraction} or {float(f'{whole}.{fraction}'):g}"
        raise InvalidValue(f"{preview(cell)} can mean {readings}", "Write no thousands mark, and not three decimals.")
    if one_group and sure_mark == ".":
        return cell
    if grouped := GROUPED.fullmatch(cell):
        cell = grouped[1].replace(grouped[2], "") + (grouped[3] or "")
    return cell.replace(",", ".") if re.fullmatch("[0-9]*,[0-9]+", cell) else cell
