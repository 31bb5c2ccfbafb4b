"""YAML with line numbers and 1.2's core schema, built from the events of PyYAML's C parser."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml
from yaml.events import AliasEvent, CollectionEndEvent, DocumentStartEvent, MappingStartEvent, ScalarEvent

from evald.config.faults import ConfigError, ConfigFault, Location
from evald.config.scalars import plain_scalar
from evald.config.text_file import MAX_NESTING, read_text

# A few lines of aliases that name each other can stand for billions of values.
MAX_ALIASED_VALUES = 2_000_000
# A long text counts as many values, or a few aliases of one could stand for gigabytes.
CHARACTERS_PER_VALUE = 100

# Where YAML needs a plain space. Text copied from a web page or a chat has these.
NO_BREAK_SPACE = re.compile("(?:^[ -]*|:)\u00a0")
USE_PLAIN_SPACES = "Replace the no-break spaces with plain ones."
CORE = "tag:yaml.org,2002:"
TAGGED_TYPES: dict[str, tuple[type, ...]] = {
    "!": (object,),
    f"{CORE}str": (str,),
    f"{CORE}int": (int,),
    f"{CORE}float": (int, float),
    f"{CORE}bool": (bool,),
    f"{CORE}null": (type(None),),
    f"{CORE}map": (dict,),
    f"{CORE}seq": (list,),
}


class Mapping(dict[str, Any]):
    __slots__ = ("line", "lines")
    line: int
    lines: dict[str, int]


class Items(list[Any]):
    __slots__ = ("line", "lines")
    line: int
    lines: list[int]


def line_of(value: Any, location: Location = (), default: int = 1) -> int:
    """The line of the value at that location, or of the nearest one above it that exists."""
    line: int = getattr(value, "line", default)
    for step in location:
        if isinstance(value, Mapping) and isinstance(step, str) and step in value:
            line, value = value.lines.get(step, line), value[step]
        elif isinstance(value, Items) and isinstance(step, int) and step < len(value):
            line, value = value.lines[step], value[step]
    return line


class _Builder:
    def __init__(self, file: Path, text: str, faults: list[ConfigFault]) -> None:
        self._file, self._faults = file, faults
        self._next: Callable[[], Any] = yaml.CSafeLoader(text).get_event
        # Each anchor's value, how many values it holds, and how deep they go.
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._values = self._aliased = self._deepest = 0

    def _refusal(self, event: Any, message: str, suggestion: str) -> ConfigError:
        return ConfigError([ConfigFault(self._file, event.start_mark.line + 1, message, suggestion)])

    def document(self) -> Any:
        document = None
        while (event := self._next()) is not None:
            if isinstance(event, DocumentStartEvent):
                value = self._value(self._next(), 0)
                if value is not None and document is not None:
                    raise self._refusal(event, "the file holds a second YAML document", "Give each a file of its own.")
                document = document if value is None else value
        return document

    def _reach(self, event: Any, depth: int) -> None:
        self._deepest = max(self._deepest, depth)
        if depth > MAX_NESTING:
            raise self._refusal(event, f"nested deeper than the limit of {MAX_NESTING} levels", "Flatten it.")

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, AliasEvent):
            return self._alias(event, depth)
        values_before, deepest_outside, self._deepest = self._values, self._deepest, depth
        self._values += 1
        if isinstance(event, ScalarEvent):
            value = self._scalar(event)
        else:
            self._reach(event, depth + 1)
            value = self._mapping(depth + 1) if isinstance(event, MappingStartEvent) else self._items(depth + 1)
            value.line = event.start_mark.line + 1
        if event.tag:
            self._check_tag(event, value)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._values - values_before, self._deepest - depth)
        self._deepest = max(self._deepest, deepest_outside)
        return value

    def _scalar(self, event: Any) -> Any:
        self._values += len(event.value) // CHARACTERS_PER_VALUE
        is_text = event.tag in ("!", f"{CORE}str") if event.tag else event.style
        value = event.value if is_text else plain_scalar(event.value)
        # JSON has no such numbers, so they could be neither sent nor matched.
        if isinstance(value, float) and not math.isfinite(value):
            message = f"{event.value[:40]} isn't a finite number"
            raise self._refusal(event, message, "Write a number, or put text in quotes.")
        return value

    def _check_tag(self, event: Any, value: Any) -> None:
        tag = event.tag.replace(CORE, "!!")
        if event.tag not in TAGGED_TYPES:
            raise self._refusal(event, f"unknown tag {tag}", "Put text that starts with `!` in quotes.")
        if not isinstance(value, TAGGED_TYPES[event.tag]):
            raise self._refusal(event, f"the value doesn't fit its tag {tag}", "Remove the tag.")

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise self._refusal(event, f"unknown alias *{event.anchor}", "Put text that starts with `*` in quotes.")
        value, size, height = self._anchors[event.anchor]
        self._values += size
        self._aliased += size
        if self._aliased > MAX_ALIASED_VALUES:
            raise self._refusal(event, f"aliases expand past the limit of {MAX_ALIASED_VALUES:,} values", "Use fewer.")
        self._reach(event, depth + height)
        return value

    def _items(self, depth: int) -> Items:
        items = Items()
        items.lines = []
        while not isinstance(event := self._next(), CollectionEndEvent):
            items.lines.append(event.start_mark.line + 1)
            items.append(self._value(event, depth))
        return items

    def _mapping(self, depth: int) -> Mapping:
        mapping = Mapping()
        mapping.lines = {}
        while not isinstance(event := self._next(), CollectionEndEvent):
            if not hasattr(event, "value"):
                raise self._refusal(event, "a key should be text", "Put a value that starts with `{{` in quotes.")
            if "\u00a0" in event.value and not event.style and NO_BREAK_SPACE.search(event.value):
                raise self._refusal(event, "a no-break space has become part of a key", USE_PLAIN_SPACES)
            if event.anchor or event.tag:
                self._value(event, depth)
            self._values += len(event.value) // CHARACTERS_PER_VALUE
            key, line, value = event.value, event.start_mark.line + 1, self._value(self._next(), depth)
            if key == "<<" and not event.style:
                for source in value if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise self._refusal(event, "`<<` merges mappings only", "Give it an alias of a mapping.")
                    mapping.update({name: item for name, item in source.items() if name not in mapping})
            elif key in mapping.lines:
                message = f"duplicate key `{key}`, first on line {mapping.lines[key]}"
                self._faults.append(ConfigFault(self._file, line, message, "Keep one of the two."))
            else:
                mapping[key], mapping.lines[key] = value, line
        return mapping


def _suggestion_for(problem: str, line: str, line_before: str) -> str:
    if "escape" in problem or "hexdecimal" in problem:  # Spelled as libyaml does.
        return "Put text that holds a backslash in single quotes."
    if "nesting depth" in problem:  # The parser reads ahead, and some builds of it have a limit of their own.
        return f"Flatten it to the limit of {MAX_NESTING} levels."
    if "control characters" in problem:
        return 'Remove the character, or escape it in double quotes, as in "\\x1b".'
    if line.startswith("```"):
        return "Remove the code fence."
    if "\t" in line:
        return "Indent with spaces, not tabs."
    # The parser takes such a line for the start of a text, and only stumbles on the next.
    if NO_BREAK_SPACE.search(line) or NO_BREAK_SPACE.search(line_before):
        return USE_PLAIN_SPACES
    if "${" in line or "{{" in line:
        return "Put the value with the braces in quotes."
    return "Check the indentation, and put text that holds `: ` or ` #` in quotes."


def load_yaml(file: Path, faults: list[ConfigFault]) -> Any:
    """Adds duplicate keys to `faults`, and raises ConfigError for what can't be parsed at all."""
    text = read_text(file)
    try:
        return _Builder(file, text, faults).document()
    except yaml.MarkedYAMLError as error:
        index, problem = error.problem_mark.line if error.problem_mark else 0, error.problem
        if error.context and error.context_mark and error.context_mark.line != index:
            problem = f"{problem}, {error.context} from line {error.context_mark.line + 1}"
    except yaml.reader.ReaderError as error:
        index, problem = text.encode().count(b"\n", 0, error.position), error.reason
    lines = text.split("\n")
    line = lines[index] if index < len(lines) else ""
    line_before = next(filter(str.strip, reversed(lines[:index])), "")
    suggestion = _suggestion_for(str(problem), line, line_before)
    raise ConfigError([ConfigFault(file, index + 1, f"not valid YAML: {problem}", suggestion)])
