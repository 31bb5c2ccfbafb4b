"""What is wrong with a config, where, and what to do about it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from evald.errors import EvaldError
from evald.redact import one_line

# The keys and indexes that lead to a value in a file.
Location = tuple[str | int, ...]


@dataclass(frozen=True, slots=True)
class ConfigFault:
    """One mistake in a file that a user wrote, with its line and a suggested fix."""

    file: Path
    line: int
    message: str
    suggestion: str

    def __str__(self) -> str:
        file = self.file
        if file.is_relative_to(Path.cwd()):
            file = file.relative_to(Path.cwd())
        return one_line(f"{file}:{self.line}: {self.message.rstrip('.')}. {self.suggestion}", 1000)


class ConfigError(EvaldError):
    """A config that can't be used. Its message has a line for each fault."""

    def __init__(self, faults: Sequence[ConfigFault], files: Sequence[Path] = ()) -> None:
        """`files` are all the files that had been read, so that the daemon can watch them for a fix."""
        self.files = files
        self.faults = sorted(dict.fromkeys(faults), key=lambda fault: (fault.file, fault.line))
        super().__init__("\n".join(map(str, self.faults)))
