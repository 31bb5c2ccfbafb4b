"""Tells a misspelt tool's name from that of a sibling tool, such as `set_user` beside `get_user`."""

import os
from collections.abc import Collection
from fnmatch import fnmatchcase

from evald.suggestions import WORD

WILDCARDS = frozenset("*?[")
# One other letter makes another word of a short one, as in `card` and `cart`.
MIN_LENGTH_FOR_WRONG_LETTER = 5
MIN_LENGTH_FOR_SLIP = 3
MAX_NAME_LENGTH = 200


def _words(name: str) -> list[str]:
    return [word.casefold() for word in WORD.findall(name[:MAX_NAME_LENGTH])]


def _is_inflection(first: str, second: str) -> bool:
    short, long = sorted((first, second), key=len)
    return long == f"{short}s" or (short.endswith("e") and long == f"{short}d")


def _is_slip(written: str, word: str) -> bool:
    """Whether one letter was dropped, added, mistyped or swapped with the next."""
    shared = len(os.path.commonprefix([written, word]))  # noqa: RUF071 - not paths
    rest = written[shared:]
    right = word[shared:]
    if len(word) < MIN_LENGTH_FOR_SLIP or rest[:1].isdigit() or right[:1].isdigit():
        return False
    if rest[1:] == right or rest == right[1:] or rest == right[:2][::-1] + right[2:]:
        return True
    return shared > 0 and len(word) >= MIN_LENGTH_FOR_WRONG_LETTER and rest[1:] == right[1:]


def _is_misspelt_name(written: str, tool: str, *, has_full_list: bool) -> bool:
    written_words = _words(written)
    words = _words(tool)
    if not words or not written_words:
        return False
    # Another style, as in `deleteAccount`, or the other order of two words.
    if "".join(written_words) == "".join(words) or (len(words) == 2 and written_words == words[::-1]):
        return True
    if len(written_words) != len(words):
        return False
    differing = [(one, other) for one, other in zip(written_words, words, strict=True) if one != other]
    # `get_orders` may well be a tool beside `get_order`, unless the target says that it has none.
    return all(_is_slip(*pair) and (has_full_list or not _is_inflection(*pair)) for pair in differing)


def _is_misspelt_glob(glob: str, tool: str) -> bool:
    pattern = glob.casefold().replace("-", "_")
    corrections = [
        pattern.replace(written, word)
        for written in _words(glob)
        for word in _words(tool)
        if _is_slip(written, word) and not _is_inflection(written, word)
    ]
    return any(fnmatchcase(tool.casefold().replace("-", "_"), each) for each in (pattern, *corrections))


def meant_tool(written: str, tools: Collection[str], *, has_full_list: bool) -> str | None:
    """The tool of which a name or glob is likely a typo, if it matches none of them as it is.

    `has_full_list` says that the target has no tool but these.
    """
    if any(tool == written or fnmatchcase(tool, written) for tool in tools):
        return None
    if run_together := [tool for tool in tools if tool in written.split()]:
        return min(run_together)
    if WILDCARDS.intersection(written):
        return min((tool for tool in tools if _is_misspelt_glob(written, tool)), default=None)
    return min((tool for tool in tools if _is_misspelt_name(written, tool, has_full_list=has_full_list)), default=None)
