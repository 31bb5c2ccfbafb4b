"""Selects cases by tag and by name, in the same way for schedules, commands and the Python API."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from evald.errors import EvaldError
from evald.fields import plain_name, tag_keys
from evald.redact import preview
from evald.suggestions import did_you_mean


class Labelled(Protocol):
    """Anything that can be selected as a case is."""

    @property
    def name(self) -> str: ...
    @property
    def tags(self) -> Sequence[str]: ...


L = TypeVar("L", bound=Labelled)


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseFilter:
    """Wants the cases that have any of the tags, in any letter case, and are among the names. Either may be empty."""

    tags: Collection[str] = ()
    names: Collection[str] = ()

    def apply(self, cases: Iterable[L]) -> list[L]:
        """The wanted cases, in their order."""
        selected = list(cases)
        if wanted_tags := tag_keys(self.tags):
            selected = [case for case in selected if not wanted_tags.isdisjoint(tag_keys(case.tags))]
        if wanted_names := set(map(plain_name, self.names)):
            selected = [case for case in selected if case.name in wanted_names]
        return selected

    def unknown_names(self, cases: Iterable[Labelled]) -> list[str]:
        """The wanted names that none of the cases has."""
        known = {case.name for case in cases} if self.names else set()
        return [name for name in self.names if plain_name(name) not in known]

    def require(self, cases: Sequence[Labelled]) -> None:
        """Raise if nothing is selected. So does an unknown name beside others, or a typo would skip a case."""
        if unknown := self.unknown_names(cases):
            known = sorted({case.name for case in cases})
            raise EvaldError(f"No case is named {preview(unknown[0])}. {did_you_mean(unknown[0], known)}")
        if self.apply(cases):
            return
        message = "No cases selected."
        for tag in list(self.tags)[:1]:
            subject = "No case of those" if self.names else "No case"
            all_tags = sorted({each for case in cases for each in case.tags})
            message += f" {subject} has the tag {preview(tag)}. {did_you_mean(tag, all_tags)}"
        raise EvaldError(message)

    def warnings(self, selected: Sequence[Labelled]) -> Iterator[str]:
        """What was asked for, and selected nothing."""
        used = tag_keys({tag for case in selected for tag in case.tags}) if self.tags else set()
        for tag in self.tags:
            if used.isdisjoint(tag_keys([tag])):
                yield f"no selected case has the tag `{tag}`."
        for name in self.unknown_names(selected):
            yield f"the case `{name}` is left out, as it has none of the tags."
