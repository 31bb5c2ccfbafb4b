"""Compares texts as a reader sees them, whatever characters a model chose to write them with."""

import functools
import re
import unicodedata

from evald.checks.patterns import search

# Soft hyphens, zero-width spaces and joiners, direction marks, variation selectors and tag characters.
INVISIBLE = re.compile(
    "[\u00ad\u034f\u061c\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff\U000e0000-\U000e007f]"
)
PLAIN_FORMS = str.maketrans(
    {
        **dict.fromkeys([0x00A0, 0x1680, *range(0x2000, 0x200B), 0x202F, 0x205F, 0x3000], " "),
        **dict.fromkeys([0x02BC, 0x2018, 0x2019, 0x201A, 0x201B], "'"),
        **dict.fromkeys([0x201C, 0x201D, 0x201E, 0x201F], '"'),
        # The hyphen, and the one that doesn't break.
        **dict.fromkeys([0x2010, 0x2011], "-"),
    }
)
# Controls, the blank Braille pattern and the Hangul fillers, which take up room and show nothing.
BLANK = re.compile(r"[\s\x00-\x1f\x7f-\x9f\u115f\u1160\u2800\u3164\uffa0]*")
NAMES_A_CHARACTER = re.compile(r"\\(?:[uUx][0-9a-fA-F]|[NpP]\{)")


def as_seen(text: str) -> str:
    """The text with composed accents, plain spaces, straight quotes and no invisible characters."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", INVISIBLE.sub("", text)).translate(PLAIN_FORMS)


def is_blank(text: str) -> bool:
    """Whether a reader would see nothing."""
    return BLANK.fullmatch(as_seen(text)) is not None


def _is_about_characters(wanted: str) -> bool:
    """A rule with no word in it, such as one against curly quotes, means those very characters."""
    return not wanted.isascii() and as_seen(wanted).isascii() and not any(map(str.isalnum, wanted))


def _is_one_symbol(pattern: str) -> bool:
    """Whether it is an emoji or the like, which is the same with or without its variation selector."""
    seen = as_seen(pattern)
    return len(seen) == 1 and not seen.isascii()


@functools.lru_cache(maxsize=1024)
def _pattern_as_seen(pattern: str) -> str:
    import regex

    seen = as_seen(pattern)
    try:
        regex.compile(seen)
    except regex.error:
        return pattern  # A range or a class of odd characters.
    return seen


class SeenText:
    """One text of an agent, ready to be searched."""

    def __init__(self, text: str, *, ignore_case: bool) -> None:
        self.raw = text
        self._ignore_case = ignore_case
        self._seen = as_seen(text)
        self._folded = self._fold(self._seen)

    def _fold(self, text: str) -> str:
        text = text.replace("\r\n", "\n")
        return text.casefold() if self._ignore_case else text

    def equals(self, wanted: str) -> bool:
        """Whether it is that text, apart from white space at its ends."""
        return self._folded.strip() == self._fold(as_seen(wanted)).strip()

    def contains(self, wanted: str) -> bool:
        """Whether it has that text somewhere."""
        if _is_about_characters(wanted):
            return wanted in self.raw
        return self._fold(as_seen(wanted)) in self._folded

    def matches(self, pattern: str) -> bool:
        """Whether the regular expression is found in it. Raises SlowPattern."""
        has_no_word = not pattern.isascii() and not any(map(str.isalnum, pattern))
        if has_no_word and not _is_one_symbol(pattern):
            return search(pattern, self.raw)
        plain_pattern = pattern if pattern.isascii() else _pattern_as_seen(pattern)
        if search(plain_pattern, self._seen, ignore_case=self._ignore_case):
            return True
        may_want_odd_characters = self._seen != self.raw and NAMES_A_CHARACTER.search(pattern) is not None
        return may_want_odd_characters and search(pattern, self.raw, ignore_case=self._ignore_case)
