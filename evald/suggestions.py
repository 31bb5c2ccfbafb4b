"""Suggests what a mistyped name may have meant."""

from collections.abc import Iterable
from difflib import get_close_matches


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the closest choice, or lists the choices if none is close."""
    by_folded = {choice.casefold(): choice for choice in choices}
    if close := get_close_matches(word.casefold()[:200], by_folded, n=1, cutoff=0.65):
        return f"Did you mean `{by_folded[close[0]]}`?"
    if not by_folded:
        return "There are none to choose from."
    shown = list(by_folded.values())
    return f"Choose from: {', '.join(shown[:25])}{', …' if len(shown) > 25 else '.'}"
