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
BRACKETED_NAME = re.compile(rf"[{QUOTES}]?([\w*?][\w ./*?-]*)[{QUOTES}]?")
SEPARATOR = re.compile(r"[,;|\n]")
ONE_GROUP = re.compile(r"[-+\u2212]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
GROUPED = re.compile(r"([1-9][0-9]{0,2}([.,\s'’])[0-9]{3}(?:\2[0-9]{3})*)((?!\2)[.,][0-9]+)?")


def read_boolean(cell: str) -> Any:
    """True or false, in the words of several languages."""
    return BOOLEANS.get(cell.lower(), cell)


def _starts_an_object(cell: str) -> bool:
    """`{{` starts a placeholder, and never JSON."""
    return cell.startswith("{") and not cell.startswith("{{")


def read_mapping(cell: str) -> Any:
    """A JSON object."""
    if not _starts_an_object(cell):
        raise InvalidValue(f"should be a JSON object, not {preview(cell, 40)}", 'Write it as {"key": "value"}.')
    return strict_json.parse(cell)


def read_output_rules(cell: str) -> Any:
    """The `output` column, which people take for the expected text."""
    if not _starts_an_object(cell):
        suggestion = "For plain text, head the column `output.contains`, `output.equals` or `expected_output`."
        raise InvalidValue(f"should be a JSON object of checks, not {preview(cell, 40)}", suggestion)
    return strict_json.parse(cell)


def read_json(cell: str) -> Any:
    """A JSON list or object, or else text."""
    return strict_json.parse(cell) if cell.startswith("[") or _starts_an_object(cell) else cell


def read_entries(cell: str) -> Any:
    """A JSON object or a list, for a key whose entries are mappings."""
    value = read_json(cell)
    if value is cell:
        suggestion = 'Write it as [{"key": "value"}, ...].'
        raise InvalidValue(f"should be a JSON object or a list of them, not {preview(cell, 40)}", suggestion)
    return value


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


def read_text_or_list(cell: str) -> Any:
    """One text or several. Only a JSON list of texts is a list: `[1, 2]` and `[urgent] Help` are what they say."""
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
    return read_text_or_list(cell)


def read_banned_texts(cell: str) -> Any:
    """Texts or patterns that must not occur. Several that are taken for one would never be found, and so never fail."""
    value = read_texts(cell)
    if value is cell and ("\n" in cell or UNQUOTED_LIST.fullmatch(cell)):
        suggestion = 'Write a JSON list: ["first", "second"], or ["one\\ntext"].'
        raise InvalidValue(f"{preview(cell, 40)} can be one text or several", suggestion)
    return value


def read_alternatives(cell: str) -> Any:
    """Texts of which one must occur: a JSON list, or a list of lists. One text is hardly meant if it has separators."""
    if cell.startswith("["):
        return strict_json.parse(cell)
    if SEPARATOR.search(cell):
        raise InvalidValue(f"{preview(cell, 40)} can be one text or several", 'Write a JSON list: ["first", "second"].')
    return cell


def read_numbers(cell: str, *, decimal_point: bool) -> Any:
    """A number that the answer must have, or a JSON list of them. The case's model reads the usual spellings.

    `decimal_point` says that the file can't be from a place where `1,500` is one and a half.
    """
    if cell.startswith("["):
        return strict_json.parse(cell)
    if (one_group := ONE_GROUP.fullmatch(cell)) and not decimal_point:
        whole, fraction = cell.split(one_group[1])
        suggestion = f"Write {whole}{fraction}, or [{whole}.{fraction}] with the brackets."
        raise InvalidValue(f"{preview(cell)} can mean {whole}{fraction} or {whole}.{fraction}", suggestion)
    return cell


def read_number(cell: str, *, sure_mark: str | None) -> str:
    """A number without its thousands marks. `1,500` and `1.500` are ambiguous, unless the mark is `sure_mark`."""
    one_group = ONE_GROUP.fullmatch(cell) if cell[:1].isdigit() else None
    if one_group and one_group[1] != sure_mark:
        whole, fraction = cell.split(one_group[1])
        readings = f"{whole}{fraction} or {float(f'{whole}.{fraction}'):g}"
        raise InvalidValue(f"{preview(cell)} can mean {readings}", "Write no thousands mark, and not three decimals.")
    if one_group and sure_mark == ".":
        return cell
    if grouped := GROUPED.fullmatch(cell):
        cell = grouped[1].replace(grouped[2], "") + (grouped[3] or "")
    return cell.replace(",", ".") if re.fullmatch("[0-9]*,[0-9]+", cell) else cell
