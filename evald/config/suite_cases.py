"""Collects the cases of one suite as they are read: validates them, names them, and notes what to warn of."""

from dataclasses import dataclass
from typing import Any

from evald.config.ambiguous_numbers import AmbiguousNumbers
from evald.config.case import CaseConfig
from evald.config.case_names import distinct_names, name_from_input
from evald.config.faults import ConfigFault
from evald.config.suite import SourceLocation, SuiteSettings
from evald.config.validation import SourceFile
from evald.config.yaml_file import line_of, with_keys

THE_SUITE = ("at the top of the suite's file", SuiteSettings)


@dataclass(slots=True)
class _Unnamed:
    index: int
    source: SourceFile
    line: int


class SuiteCases:
    """The cases of one suite. They are complete once `finish` has been called."""

    def __init__(self, numbers: AmbiguousNumbers) -> None:
        self.cases: list[CaseConfig] = []
        self.places: dict[str, SourceLocation] = {}
        self.errors: dict[str, str] = {}
        self.warnings: list[ConfigFault] = []
        self._numbers = numbers
        # By the name that their input gives them.
        self._unnamed: dict[str, list[_Unnamed]] = {}

    def add(self, source: SourceFile, line: int, data: Any, model: type[CaseConfig]) -> None:
        """Add the case with these keys, or note its faults."""
        name = data.get("name") if isinstance(data, dict) else None
        needs_name = isinstance(data, dict) and "name" not in data
        if needs_name:
            data = with_keys(data, {"name": name_from_input(data)})
        subject = "a case" if name is None else f"case `{name}`"
        case = source.validate(model, data, subject=subject, line=line, neighbour=THE_SUITE)
        if name is not None:
            self._place(case.name if case else str(name), source, line, line_of(data, ("name",), line))
        if case is None:
            return
        if needs_name:
            self._unnamed.setdefault(case.name, []).append(_Unnamed(len(self.cases), source, line))
        self.cases.append(case)

    def finish(self) -> None:
        """Settle the names, which may depend on all the cases, and then what is kept by name."""
        for alike in self._unnamed.values():
            if len(alike) > 1:
                self._tell_apart(alike)
            for each in alike:
                self._place(self.cases[each.index].name, each.source, each.line, each.line)
        for case in self.cases:
            case.keep_unmasked()
            self._check_numbers(case)

    def _place(self, name: str, source: SourceFile, line: int, line_of_name: int) -> None:
        if first := self.places.get(name):
            message = f"duplicate case name `{name}`, first at {first.file.name}:{first.line}"
            source.add(line_of_name, message, "Give each case its own name.")
        else:
            self.places[name] = SourceLocation(source.file, line)

    def _tell_apart(self, alike: list[_Unnamed]) -> None:
        cases = [self.cases[each.index] for each in alike]
        for each, case, name in zip(alike, cases, distinct_names(cases), strict=True):
            self.cases[each.index] = case.model_copy(update={"name": name})
        first = alike[0]
        message = f"this case has the same input as the one at {first.source.file.name}:{first.line}, and no name"
        suggestion = "Both run, under names that change when they are edited. Merge them, or give each a `name`."
        self.warnings += [ConfigFault(each.source.file, each.line, message, suggestion) for each in alike[1:]]

    def _check_numbers(self, case: CaseConfig) -> None:
        for number in self._numbers.kept_in(case):
            self.warnings.append(number.fault)
            # The context is only sent. Anywhere else, a guess could fail the right answer and pass a wrong one.
            if number.keys[0] != "context":
                self.errors.setdefault(case.name, str(number.fault))
