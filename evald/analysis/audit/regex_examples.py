"""Writes a text that a regular expression matches."""

import functools
import re
import string
from contextlib import suppress

from evald.checks.patterns import SlowPattern, search

TOKEN = re.compile(
    r"""
      (?P<skipped> \(\?[a-zA-Z-]+\) | \(\?\#[^)]*\) | [$^] | \\[bBAZzG] )
    | (?P<lookaround> \(\?<?[=!] )
    | (?P<open> \( (?: \?P?<\w+> | \?[a-zA-Z-]*: | \?> )? )
    | (?P<close> \) )
    | (?P<bar> \| )
    | (?P<repeat> (?: [*+?] | \{ (?P<least>\d*) (?:,\d*)? \} ) [?+]? )
    | (?P<set> \. | \[\^?\]? (?: \[:\w+:\] | \\. | [^\]] )* \]
             | \\ (?: [pPN]\{[^}]*\} | x\w{2} | u\w{4} | U\w{8} | [a-zA-Z] ) )
    | \\? (?P<literal> . )
    """,
    re.VERBOSE | re.DOTALL,
)
COMMON_CHARACTERS = f"x4{string.ascii_letters}{string.digits} {string.punctuation}\n\t\r"
# Emoji end here.
LAST_CODE_POINT = 0x1FAFF
MAX_EXAMPLE_LENGTH = 100_000


def _member(character_set: str) -> str:
    import regex

    with suppress(regex.error):
        compiled = regex.compile(character_set)
        found = compiled.search(COMMON_CHARACTERS) or compiled.search("".join(map(chr, range(LAST_CODE_POINT))))
        return found[0] if found else ""
    return ""


def _first_branch(tokens: list[re.Match[str]]) -> str:
    """A text for the tokens up to the end of their group, which it takes from the end of the list."""
    branches: list[list[str]] = [[]]
    while tokens and not (token := tokens.pop())["close"]:
        pieces = branches[-1]
        if token["bar"]:
            branches.append([])
        elif token["open"]:
            pieces.append(_first_branch(tokens))
        elif token["lookaround"]:
            inside = _first_branch(tokens)
            pieces.append("" if token[0].endswith("!") else inside)
        elif token["repeat"] and pieces:
            times = int(token["least"] or 0) if token[0].startswith("{") else int(token[0].startswith("+"))
            pieces[-1] *= min(times, MAX_EXAMPLE_LENGTH // (len(pieces[-1]) or 1))
        elif token["set"]:
            pieces.append(_member(token[0]))
        elif token["literal"]:
            pieces.append(token["literal"])
    return "".join(branches[0])


@functools.lru_cache(maxsize=1024)
def example_of(pattern: str) -> str | None:
    """A text in which the pattern is found, or None if none could be made, as with a backreference."""
    import regex

    with suppress(SlowPattern, RecursionError, regex.error):
        text = _first_branch(list(TOKEN.finditer(pattern))[::-1])
        return text if search(pattern, text) else None
    return None
