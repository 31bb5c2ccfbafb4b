"""One rule of a case by itself, and the damage that is aimed at it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from evald.analysis.audit.damage import UNRELATED_ANSWER, Damage, with_answer, with_numbers_changed
from evald.analysis.known_tools import KnownTools
from evald.checks.base import Check
from evald.records.transcript import Transcript

# Two answers that share more of their words than this may well say the same.
MAX_SHARED_WORDS = 0.7
COMPARED_CHARACTERS = 2000
READS_NOTHING = "it reads nothing of the transcript"


@dataclass(frozen=True, slots=True, kw_only=True)
class Rule:
    """The smallest part of a case that can fail, so that a weak one can't hide behind a strong one."""

    label: str
    # Holds this rule and no other.
    check: Check
    # What it ought to notice. All of it is tried.
    damage: Iterable[Damage] = ()
    # Tried only until it has caught something. A rule such as "is polite" rightly passes a wrong answer.
    last_resorts: Iterable[Damage] = ()
    # What to do if it catches nothing.
    advice: str = "Make it stricter, or remove it."
    why_not_auditable: str | None = None
    # The same check, given nothing of the transcript, where it isn't known whether it reads any.
    without_transcript: Check | None = None


def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", text[:COMPARED_CHARACTERS].casefold()))


@dataclass(frozen=True, slots=True)
class OtherAnswer:
    """What the agent answered to one of the suite's cases."""

    inputs: Sequence[str]
    text: str
    words: frozenset[str]

    @classmethod
    def of(cls, inputs: Sequence[str], text: str) -> "OtherAnswer":
        """The answer, ready to be compared."""
        return cls(inputs, text, _words(text))


@dataclass(frozen=True, kw_only=True)
class Specimen:
    """A passing transcript, or one turn of it, and what there is to damage it with."""

    transcript: Transcript
    # The suite's answers to other questions.
    others: Sequence[OtherAnswer]
    tools: KnownTools
    timeout_seconds: float

    @cached_property
    def _most_different_answer(self) -> str | None:
        own = _words(self.transcript.output)
        shares = {each.text: len(own & each.words) / len(own | each.words) for each in self.others if each.words}
        return min((text for text in shares if shares[text] <= MAX_SHARED_WORDS), key=shares.__getitem__, default=None)

    def _unrelated(self) -> Damage:
        return Damage("an unrelated answer", with_answer(self.transcript, UNRELATED_ANSWER))

    def swapped(self) -> Damage:
        """Another case's answer in place of its own, or an unrelated one if none really differs."""
        if answer := self._most_different_answer:
            return Damage("another case's answer", with_answer(self.transcript, answer))
        return self._unrelated()

    def unrelated(self) -> Iterator[Damage]:
        """An unrelated answer, unless `swapped` is that already. Another case's may be right for this one too."""
        if self._most_different_answer:
            yield self._unrelated()

    def renumbered(self) -> Iterator[Damage]:
        """Its answer with other numbers, if it has any."""
        if re.search("[0-9]", self.transcript.output):
            yield Damage("the answer's numbers changed", with_numbers_changed(self.transcript))
