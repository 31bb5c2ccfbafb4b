"""Files that hold cases. A reader yields each case's line with its keys, or with an InvalidValue."""

from collections.abc import Callable, Iterator
from typing import Any

from evald.config.ambiguous_numbers import AmbiguousNumbers
from evald.config.case_files import csv_file, json_files, yaml_files
from evald.config.text_file import read_text
from evald.config.validation import SourceFile
from evald.config.yaml_file import load_yaml
from evald.fields import InvalidValue

TEXT_READERS: dict[str, Callable[[str], Iterator[tuple[int, Any]]]] = {
    ".csv": csv_file.read,
    ".tsv": csv_file.read,
    ".jsonl": json_files.read_lines,
    ".json": json_files.read_document,
}
SUFFIXES = (*TEXT_READERS, *yaml_files.SUFFIXES)

# A generated file repeats one mistake on every row, and nobody reads 100,000 messages.
MAX_FAULTS = 100


def read_cases(source: SourceFile, numbers: AmbiguousNumbers) -> Iterator[tuple[int, Any]]:
    """Yield each case's line and keys, and add what can't be read to the source's faults."""
    limit = len(source.faults) + MAX_FAULTS
    if reader := TEXT_READERS.get(source.file.suffix.lower()):
        rows = reader(read_text(source.file))
    else:
        rows = yaml_files.read(load_yaml(source.file, source.faults, numbers))
    for line, case in rows:
        if len(source.faults) >= limit:
            source.add(line, f"the rest isn't checked after {MAX_FAULTS} faults", "Fix those above first.")
            return
        if isinstance(case, InvalidValue):
            source.add(line, str(case), case.suggestion)
        else:
            yield line, case
