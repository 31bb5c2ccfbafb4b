"""What an unquoted value means in YAML 1.2's core schema."""

import re
from typing import Any

CONSTANTS: dict[str, bool | None] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
NUMBER = re.compile(
    r"(?P<decimal>[-+]?[0-9]{1,4000})|(?P<prefixed>0o[0-7]{1,999}|0x[0-9a-fA-F]{1,999})"
    r"|(?P<float>[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<special>[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))"
)


class SpelledInt(int):
    """An integer that remembers how it was written, so that `007` stays `007` where text is wanted."""

    spelling: str


class SpelledFloat(float):
    """A float that remembers how it was written, so that `1.10` stays `1.10` where text is wanted."""

    spelling: str


def spelled(number: int | float, text: str) -> int | float:
    """The number, with its spelling attached if Python would write it differently."""
    if str(number) == text:
        return number
    with_spelling = SpelledInt(number) if isinstance(number, int) else SpelledFloat(number)
    with_spelling.spelling = text
    return with_spelling


def plain_scalar(text: str) -> Any:
    """The value of unquoted text: null, a boolean, a number, or else the text itself."""
    if text in CONSTANTS:
        return CONSTANTS[text]
    match = NUMBER.fullmatch(text)
    if not match:
        return text
    if match.lastgroup == "decimal":
        return spelled(int(text), text)
    if match.lastgroup == "prefixed":
        return spelled(int(text, 0), text)
    if match.lastgroup == "special":
        return spelled(float(text.replace(".", "")), text)
    return spelled(float(text), text)
