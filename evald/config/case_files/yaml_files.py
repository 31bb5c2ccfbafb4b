"""Cases as YAML: a list of them, or a mapping with that list under `cases`."""

from collections.abc import Iterator
from typing import Any

from evald.config.yaml_file import YamlSequence, line_of
from evald.fields import InvalidValue

SUFFIXES = (".yaml", ".yml")


def is_yaml(entry: Any) -> bool:
    """Whether an entry of `cases` names a YAML file."""
    return isinstance(entry, str) and entry.lower().endswith(SUFFIXES)


def entries_of(document: Any) -> list[tuple[int, Any]]:
    """Each entry of the document's `cases`, with its line."""
    cases = document.get("cases")
    if isinstance(cases, YamlSequence):
        return list(zip(cases.lines, cases, strict=True))
    return [] if cases is None else [(line_of(document, ("cases",)), cases)]


def read(document: Any) -> Iterator[tuple[int, Any]]:
    """Yield each case's line with its keys, or with an InvalidValue that says why it isn't a case."""
    if not isinstance(document, dict) or "cases" not in document:
        document = {"cases": document}
    if setting := next((key for key in document if key != "cases"), None):
        suggestion = "Move it to the suite's file. If this file is a suite, stop naming it in another's `cases`."
        yield line_of(document, (setting,)), InvalidValue(f"a file of cases can't have `{setting}`", suggestion)
        return
    for line, entry in entries_of(document):
        if isinstance(entry, dict):
            yield line, entry
        else:
            suggestion = "Write it as `- input: ...`. Only a suite can name other files."
            yield line, InvalidValue("a case should be a mapping", suggestion)


def holds_only_cases(document: Any) -> bool:
    """Whether the document could be a file of cases: it has no settings, and names no other file."""
    return not any(isinstance(case, InvalidValue) for _, case in read(document))
