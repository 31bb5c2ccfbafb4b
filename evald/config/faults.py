"""What is wrong with a config, where, and what to do about it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from evald.errors import EvaldError
from evald.redact import one_line

Location = tuple[str | int, ...]


@dataclass(frozen=True, slots=True)
class ConfigFault:
    file: Path
    line: int
    message: str
    suggestion: str

    def __str__(self) -> str:
        file = self.file.relative_to(Path.cwd()) if self.file.is_relative_to(Path.cwd()) else self.file
        return one_line(f"{file}:{self.line}: {self.message.rstrip('.')}. {self.suggestion}", 1000)


class ConfigError(EvaldError):
    def __init__(self, faults: Sequence[ConfigFault], files: Sequence[Path] = ()) -> None:
        """`files` are all that were read on the way."""
        self.files = files
        self.faults = sorted(dict.fromkeys(faults), key=lambda fault: (fault.file, fault.line))
        super().__init__("\n".join(map(str, self.faults)))
