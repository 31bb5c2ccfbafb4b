"""Files that hold cases. Each reader yields (line, case keys), and adds what it can't read to the source's faults."""

from collections.abc import Callable, Iterator
from typing import Any

from evald.config.case_files import csv_file, json_files
from evald.config.text_file import read_text
from evald.config.validation import SourceFile
from evald.fields import InvalidValue

Reader = Callable[[SourceFile], Iterator[tuple[int, Any]]]

# A generated file repeats one mistake on every row, and nobody reads 100,000 messages.
MAX_FAULTS = 100


def _noting_faults(read: Callable[[str], Iterator[tuple[int, Any]]]) -> Reader:
    """Make a Reader of `read`, which takes a file's text and yields an InvalidValue for a case that is unreadable."""

    def limited(source: SourceFile) -> Iterator[tuple[int, Any]]:
        limit = len(source.faults) + MAX_FAULTS
        for line, case in read(read_text(source.file)):
            if len(source.faults) >= limit:
                source.add(line, f"the rest isn't checked after {MAX_FAULTS} faults", "Fix those above first.")
                return
            if isinstance(case, InvalidValue):
                source.add(line, str(case), case.suggestion)
            else:
                yield line, case

    return limited


READERS: dict[str, Reader] = {
    ".csv": _noting_faults(csv_file.read),
    ".tsv": _noting_faults(csv_file.read),
    ".jsonl": _noting_faults(json_files.read_lines),
    ".json": _noting_faults(json_files.read_document),
}
