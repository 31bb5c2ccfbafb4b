"""What is wrong with a config, where, and what to do about it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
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


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    by_folded = {choice.casefold(): choice for choice in choices}
    if close := get_close_matches(word.casefold()[:200], by_folded, n=1, cutoff=0.65):
        return f"Did you mean `{by_folded[close[0]]}`?"
    if not by_folded:
        return "There are none to choose from."
    shown = list(by_folded.values())
    return f"Choose from: {', '.join(shown[:25])}{', …' if len(shown) > 25 else '.'}"
