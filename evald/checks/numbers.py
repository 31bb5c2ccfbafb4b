"""Finds the numbers in a text, each whole and with its sign, in the usual ways of writing them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal

from evald.checks.texts import as_seen
from evald.transport.replies import load_json

MAX_NUMBER_LENGTH = 1000
SCALES = {"k": 3, "thousand": 3, "m": 6, "mn": 6, "million": 6, "b": 9, "bn": 9, "billion": 9, "trillion": 12}
# Only an amount of money has these as its scale. Otherwise they are metres and bytes.
SCALES_OF_MONEY = ("m", "b", "B")
FROM_SUPERSCRIPT = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")
# How LaTeX writes the marks inside a number, and the minus signs of print.
RESPELLINGS = {"{,}": ",", "\\,": " ", ",\\!": ",", "\\$": "$", "\u2212": "-", "\u2013": "-"}

NUMBER = re.compile(
    r"""
      (?P<date> \d{4}-\d\d-\d\d )
    | (?P<digits> [1-9]\d{0,2} (?:[ ]\d{3})+ (?!\d) (?:[.,]\d+)?
                | (?<![\w.]) \.\d+
                | \d+ (?:[.,'_]\d+)* )
      (?: [eE] (?P<exponent> [-+]?\d{1,3} ) (?!\w)
        | [ ]? (?:[×x*·]|\\times|\\cdot) [ ]? 10 (?P<power> \^\{?-?\d{1,3}\}? | ⁻?[⁰¹²³⁴⁵⁶⁷⁸⁹]{1,3} )
        | (?P<scale> [kKmMbB] | [ ]?[mb]n | [ ](?i:thousand|million|billion|trillion) ) \b )?
    """,
    re.VERBOSE,
)
# 1,234,567.8 and 1.234.567,8 and 1 234 567, or 12,34,567 as in India.
GROUPED = re.compile(
    r"(?P<whole>[1-9]\d{0,2}([.,'_ ])\d{3}(?:\2\d{3})*|[1-9]\d?(?:,\d\d)+,\d{3}|[1-9]\d*,\d{3})"
    r"(?:(?P<mark>[.,])(?P<fraction>\d+))?"
)
UNGROUPED = re.compile(r"\d*[.,]?\d+")
CURRENCY = r"(?:(?:\b[A-Z]{1,3})?\$|[€£¥₹]|\b(?:USD|EUR|GBP|CHF|JPY|INR|CAD|AUD|Rs))"
# Thai, Japanese and Chinese put no space between a word and a negative number.
UNSPACED_WORD = r"(?<!\d)[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]"
# A dash that follows a word or a number joins them, as in A-7 and 10-20.
MINUS = rf"(?<![\w)%])(?<!--)-|{UNSPACED_WORD}-|(?i:\bnegative |(?<!\d )\bminus )"
# These are searched for in the text just before a number.
NEGATIVE = re.compile(rf"(?:{MINUS})(?:{CURRENCY} ?)?[*_]*\Z|{CURRENCY}-\Z")
PART_OF_SOMETHING_BEFORE = re.compile(r"(?:[A-Za-z]_?|\d[/:^])\Z")
AFTER_CURRENCY = re.compile(rf"{CURRENCY} ?-?\Z")
PART_OF_SOMETHING_AFTER = re.compile(r"[/:^]\d|[A-Za-z]+\d|[⁰¹²³⁴⁵⁶⁷⁸⁹]|[ ]?[¼½¾\u2150-\u215e]")
LATEX_FRACTION = re.compile(r"\\[dt]?frac\{[^{}]*\}\{[^{}]*\}")
STRING_OR_COMMA = re.compile(r'"(?:[^"\\]|\\.)*"|,')
BRACKETED = re.compile(r"\[(-?\d[-\d.,]*)\]")
LOOKED_AROUND = 20


def _values(digits: str) -> list[Decimal]:
    """What a run of digits and marks stands for: one number, several that commas part, or none, as 1.2.3."""
    grouped = GROUPED.fullmatch(digits)
    # One point before three digits marks decimals, and one comma before them parts thousands.
    has_one_point = digits.replace(".", "", 1).isdecimal()
    if grouped and not has_one_point and (grouped["mark"] or "none") not in grouped["whole"]:
        whole = re.sub(r"\D", "", grouped["whole"])
        return [Decimal(f"{whole}.{grouped['fraction'] or 0}")]
    if UNGROUPED.fullmatch(digits):
        return [Decimal(digits.replace(",", "."))]
    return [Decimal(part) for part in digits.split(",") if UNGROUPED.fullmatch(part)]


def _with_lists_spaced(text: str) -> str:
    """The text with a space after each comma that parts the items of a list, as in compact JSON."""
    if text.lstrip().startswith(("[", "{")):
        with suppress(ValueError):
            load_json(text)
            return STRING_OR_COMMA.sub(lambda found: ", " if found[0] == "," else found[0], text)
    return BRACKETED.sub(lambda found: found[0] if GROUPED.fullmatch(found[1]) else found[0].replace(",", ", "), text)


def _exponent(match: re.Match[str], before: str) -> int:
    if match["scale"] in SCALES_OF_MONEY and not AFTER_CURRENCY.search(before):
        return 0
    if match["scale"]:
        return SCALES[match["scale"].strip().lower()]
    written = match["exponent"] or match["power"] or "0"
    return int(written.strip("^{}").translate(FROM_SUPERSCRIPT))


def numbers_in(text: str) -> Iterator[Decimal]:
    """The numbers in a text. Digits in a date, a time, a fraction, a version or a code such as A7 are none."""
    text = _with_lists_spaced(as_seen(text))
    for spelling, plain in RESPELLINGS.items():
        text = text.replace(spelling, plain)
    text = LATEX_FRACTION.sub(" ", text)
    for match in NUMBER.finditer(text):
        before = text[max(match.start() - LOOKED_AROUND, 0) : match.start()]
        after = text[match.end() : match.end() + LOOKED_AROUND]
        if match["date"] or len(match[0]) > MAX_NUMBER_LENGTH or PART_OF_SOMETHING_AFTER.match(after):
            continue
        if PART_OF_SOMETHING_BEFORE.search(before) and not AFTER_CURRENCY.search(before):
            continue
        sign = "-" if NEGATIVE.search(before) else ""
        for value in _values(match["digits"]):
            # Built from text, since Decimal's arithmetic would round a long number.
            yield Decimal(f"{sign}{value:f}e{_exponent(match, before)}")
            sign = ""


def read_number(text: str) -> Decimal | None:
    """The number that a text is, if it is one and nothing more."""
    unsigned = as_seen(text).strip().replace("\u2212", "-").removeprefix("-").removeprefix("+")
    match = NUMBER.fullmatch(unsigned)
    found = list(numbers_in(text)) if match and match["scale"] not in SCALES_OF_MONEY else []
    return found[0] if len(found) == 1 else None
