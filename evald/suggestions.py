"""Suggests what a mistyped name or key may have meant."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W_A-Z]+")
# People leave these off the end of a key, as in `timeout` and `forbidden_tools`.
OPTIONAL_LAST_WORDS = ("seconds", "days", "calls")
ABBREVIATIONS = {"args": "arguments", "params": "parameters", "cmd": "command", "secs": "seconds", "tz": "timezone"}
NEGATING_PREFIXES = ("un", "in", "no", "de")


def list_choices(choices: Iterable[str], *, limit: int = 25) -> str:
    """A sentence that lists the choices."""
    shown = list(choices)
    if not shown:
        return "There are none to choose from."
    return f"Choose from: {', '.join(shown[:limit])}{', …' if len(shown) > limit else '.'}"


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the closest choice, or lists the choices if none is close. For keys, see `meant_key`."""
    by_folded = {choice.casefold(): choice for choice in choices}
    if close := get_close_matches(word.casefold()[:200], by_folded, n=1, cutoff=0.65):
        return f"Did you mean `{by_folded[close[0]]}`?"
    return list_choices(by_folded.values())


def _within_edits(first: str, second: str, edits: int) -> bool:
    """Whether so many edits make the texts equal. An edit adds, drops or changes a letter, or swaps two."""
    while first and first[0] == second[:1]:
        first = first[1:]
        second = second[1:]
    if first == second:
        return True
    if edits == 0:
        return False
    rests = [(first[1:], second), (first, second[1:]), (first[1:], second[1:])]
    if first[:2] == second[1::-1]:
        rests.append((first[2:], second[2:]))
    return any(_within_edits(one, other, edits - 1) for one, other in rests)


def _is_typo(written: str, word: str) -> bool:
    """Whether it is the same word, give or take a slip. Only a long word is still recognizable after two."""
    if any(written == prefix + word or word == prefix + written for prefix in NEGATING_PREFIXES):
        return False
    if written == f"{word[:-1]}ies":
        return True
    return _within_edits(written, word, 2 if min(len(written), len(word)) >= 7 else 1)


def _words(key: str) -> list[str]:
    words = [word.casefold() for word in WORD.findall(key[:200])]
    return [ABBREVIATIONS.get(word, word) for word in words]


def _are_typos(written: Sequence[str], words: Sequence[str]) -> bool:
    return len(written) == len(words) and all(map(_is_typo, written, words))


def _distance(written: Sequence[str], words: Sequence[str]) -> int | None:
    """How far the written words are from a key's, from 0 to 2, or None if they say something else."""
    if "".join(written) == "".join(words) or sorted(written) == sorted(words):
        return 0
    if _are_typos(written, words) or _within_edits("".join(written), "".join(words), 1):
        return 1
    if words[-1] in OPTIONAL_LAST_WORDS and words[:-1] != ["max"] and _are_typos(written, words[:-1]):
        return 2
    return None


def meant_key(written: str, keys: Iterable[str]) -> str | None:
    """The key of which this is a typo or another spelling, if any.

    Keys are compared word by word, because two that share most of their letters can mean opposite things:
    `not_matches` and `matches`, or `min_tokens` and `max_tokens`.
    """
    written_words = _words(written)
    if not written_words:
        return None
    distances = {key: _distance(written_words, _words(key) or [key]) for key in keys}
    close = {key: distance for key, distance in distances.items() if distance is not None}
    return min(close, key=lambda key: close[key], default=None)
