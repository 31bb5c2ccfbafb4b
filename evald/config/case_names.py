"""Names for the cases that were given none."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

from evald.config.case import CaseConfig
from evald.fingerprints import canonical_json, fingerprint
from evald.redact import MIN_KEY_LENGTH, MIN_SECRET_LENGTH

MAX_WORDS_LENGTH = 40
HASH_LENGTH = 10
# No more of an input than this is searched for words.
MAX_TEXT_READ = 400
PUNCTUATION = ".,:;!?()\"'"
PLAIN_WORD = re.compile(r"[A-Za-z]+(?:'[a-z]{1,2})?")
NOT_ASCII_WORD = re.compile(r"[^a-z0-9]+")


def _inputs(keys: dict[str, Any]) -> list[str]:
    """The texts that a case sends, however they are written. The keys haven't been validated yet."""
    given = keys.get("input")
    if given is None:
        turns = keys.get("turns")
        turns = turns if isinstance(turns, list) else [turns]
        given = [turn.get("input") if isinstance(turn, dict) else turn for turn in turns]
    texts = given if isinstance(given, list) else [given]
    return [text if isinstance(text, str) else getattr(text, "spelling", str(text)) for text in texts]


def _could_be_a_secret(word: str) -> bool:
    """Names aren't masked, so a key or a password in an input must not become part of one."""
    if len(word) < MIN_SECRET_LENGTH or not word.isascii():
        return False
    return len(word) >= MIN_KEY_LENGTH or not PLAIN_WORD.fullmatch(word)


def _slug(text: str) -> str:
    words = [word.strip(PUNCTUATION) for word in text[:MAX_TEXT_READ].split()]
    text = " ".join(word for word in words if not _could_be_a_secret(word)).lower().replace("'", "")
    if text.isascii():
        text = NOT_ASCII_WORD.sub(" ", text)
    else:
        # Letters, marks and digits. Unlike `\w`, this keeps the vowel signs of scripts such as Devanagari.
        text = unicodedata.normalize("NFC", text)
        text = "".join(each if unicodedata.category(each)[0] in "LMN" else " " for each in text)
    slug = "-".join(text.split())
    if len(slug) > MAX_WORDS_LENGTH:
        slug = slug[: MAX_WORDS_LENGTH + 1].rpartition("-")[0] or slug[:MAX_WORDS_LENGTH]
    return slug or "case"


def name_from_input(keys: dict[str, Any]) -> str:
    """The first words of a case's input, and a hash of the whole input and the context.

    Results are stored under the name, so a change to this function would restart the history of every such case.
    """
    inputs = _inputs(keys)
    digest = fingerprint(canonical_json([inputs, keys.get("context") or None]))
    return f"{_slug(' '.join(inputs))}-{digest[:HASH_LENGTH]}"


def distinct_names(cases: Sequence[CaseConfig]) -> Iterator[str]:
    """A name for each of the cases that `name_from_input` named alike, which doesn't depend on their order."""
    numbers: dict[str, Iterator[int]] = {}
    for case in cases:
        digest = fingerprint(canonical_json([case.definition, case.tags]))
        name = f"{case.name}-{digest[:4]}"
        number = next(numbers.setdefault(name, count(1)))
        yield name if number == 1 else f"{name}-{number}"
