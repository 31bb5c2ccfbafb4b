"""Collects the cases of one suite as they are read: gives them their defaults and names, and validates them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evald.config.ambiguous_numbers import AmbiguousNumbers
from evald.config.case import CaseConfig, CaseInCode
from evald.config.case_names import distinct_names, name_from_input
from evald.config.dead_bans import dead_bans
from evald.config.defaults import CaseDefaults, has_own_paths
from evald.config.faults import ConfigFault
from evald.config.placeholders import uses_context
from evald.config.suite import THE_SUITE, SourceLocation
from evald.config.validation import SourceFile
from evald.config.yaml_file import line_of, with_keys


@dataclass(slots=True)
class _Unnamed:
    index: int
    source: SourceFile
    line: int


class SuiteCases:
    """The cases of one suite. They are complete once `finish` has been called."""

    def __init__(self, folder: Path, defaults: CaseDefaults, numbers: AmbiguousNumbers) -> None:
        """`folder` is that of the suite's file."""
        self.cases: list[CaseConfig] = []
        self.places: dict[str, SourceLocation] = {}
        self.errors: dict[str, str] = {}
        self.warnings: list[ConfigFault] = []
        self.folders: dict[str, Path] = {}
        self._folder = folder
        self._defaults = defaults
        self._numbers = numbers
        # Indexes of the cases from another folder whose commands and functions are all the suite's.
        self._with_default_paths: list[int] = []
        # By the name that their input gives them.
        self._unnamed: dict[str, list[_Unnamed]] = {}

    def add(self, source: SourceFile, line: int, own: Any, model: type[CaseConfig]) -> None:
        """Add the case that has these keys of its own, or note its faults."""
        if not isinstance(own, dict):
            source.validate(model, own, subject="a case", line=line)
            return
        keys = self._defaults.applied_to_case_in_code(own) if model is CaseInCode else self._defaults.applied_to(own)
        if "name" not in own:
            keys = with_keys(keys, {"name": name_from_input(own)})
        name = own.get("name")
        subject = "a case" if name is None else f"case `{name}`"
        if self._defaults.written:
            subject += ", with the suite's `defaults`,"
        case = source.validate(model, keys, subject=subject, line=line, neighbour=THE_SUITE)
        if name is not None:
            self._place(case.name if case else str(name), source, line, line_of(own, ("name",), line))
        if case is None:
            return
        if name is None:
            self._unnamed.setdefault(case.name, []).append(_Unnamed(len(self.cases), source, line))
        self.cases.append(case)
        if self._defaults.written:
            self._note_paths(own, source, line)

    def finish(self) -> None:
        """Settle the names, which may depend on all the cases, and then what is kept by name."""
        for alike in self._unnamed.values():
            if len(alike) > 1:
                self._tell_apart(alike)
            for each in alike:
                self._place(self.cases[each.index].name, each.source, each.line, each.line)
        self.folders = {self.cases[index].name: self._folder for index in self._with_default_paths}
        for case in self.cases:
            case.keep_unmasked()
            self._check_numbers(case)
            self._check_bans(case)

    def _note_paths(self, own: dict[str, Any], source: SourceFile, line: int) -> None:
        """Choose the one folder that the last case's commands and functions are found from."""
        if not self._defaults.gives_paths_to(own) or source.file.parent == self._folder:
            return
        if not has_own_paths(own):
            self._with_default_paths.append(len(self.cases) - 1)
            return
        message = "this case has a hook or a check of its own, so the default ones run in its file's folder too"
        suggestion = "Move this file beside its suite's, or give the defaults absolute paths."
        self.warnings.append(ConfigFault(source.file, line, message, suggestion))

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
            # Where it isn't just sent, a guess could fail the right answer and pass a wrong one.
            if number.keys[0] != "context" or uses_context(case, number.keys[1:]):
                self.errors.setdefault(case.name, str(number.fault))

    def _check_bans(self, case: CaseConfig) -> None:
        for message, suggestion in dead_bans(case):
            place = self.places[case.name]
            self.warnings.append(ConfigFault(place.file, place.line, f"case `{case.name}` {message}", suggestion))
            self.errors.setdefault(case.name, str(self.warnings[-1]))
