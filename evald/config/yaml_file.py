"""YAML with line numbers and 1.2's core schema, built from the events of PyYAML's C parser."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from yaml.events import AliasEvent, CollectionEndEvent, DocumentStartEvent, MappingStartEvent, ScalarEvent

from evald.config.ambiguous_numbers import AmbiguousNumbers
from evald.config.faults import ConfigError, ConfigFault, Location
from evald.config.scalars import SpelledFloat, SpelledInt, plain_scalar
from evald.config.text_file import MAX_NESTING, read_text

# A few lines of aliases that name each other can stand for billions of values.
MAX_ALIASED_VALUES = 2_000_000
# A long text counts as many values, or a few aliases of one could stand for gigabytes.
CHARACTERS_PER_VALUE = 100

# Where YAML needs a plain space. Text copied from a web page or a chat has these.
NO_BREAK_SPACE = re.compile("(?:^[ -]*|:)\u00a0")
USE_PLAIN_SPACES = "Replace the no-break spaces with plain ones."
SPELLED = (SpelledInt, SpelledFloat)
CORE = "tag:yaml.org,2002:"
TEXT_TAGS = ("!", f"{CORE}str")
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


class YamlMapping(dict[str, Any]):
    """A YAML mapping that knows its own line, and the line of each key."""

    __slots__ = ("line", "lines")
    line: int
    lines: dict[str, int]


class YamlSequence(list[Any]):
    """A YAML sequence that knows its own line, and the line of each item."""

    __slots__ = ("line", "lines")
    line: int
    lines: list[int]


def line_of(value: Any, location: Location = (), default: int = 1) -> int:
    """The line of the value at that location, or of the nearest one above it that exists."""
    line: int = getattr(value, "line", default)
    for step in location:
        if isinstance(value, YamlMapping) and isinstance(step, str) and step in value:
            line = value.lines.get(step, line)
            value = value[step]
        elif isinstance(value, YamlSequence) and isinstance(step, int) and step < len(value):
            line = value.lines[step]
            value = value[step]
    return line


def with_keys(mapping: dict[str, Any], keys: dict[str, Any]) -> dict[str, Any]:
    """A copy of the mapping with these keys set, which still knows its lines. An alias may share the original."""
    if not isinstance(mapping, YamlMapping):
        return mapping | keys
    copy = YamlMapping(mapping | keys)
    copy.line = mapping.line
    copy.lines = mapping.lines
    return copy


def with_items(sequence: Any, items: list[Any]) -> list[Any]:
    """A list of the items, the last of which stand for those of the sequence and get their lines."""
    if not isinstance(sequence, YamlSequence):
        return items
    copy = YamlSequence(items)
    copy.line = sequence.line
    copy.lines = [sequence.line] * (len(items) - len(sequence)) + sequence.lines
    return copy


@dataclass(frozen=True, slots=True)
class _Anchor:
    value: Any
    # How many values it holds, and how many levels deep they go.
    size: int
    height: int


class _YamlBuilder:
    """Builds values from the parser's events, and enforces the limits on depth and aliases."""

    def __init__(self, file: Path, text: str, faults: list[ConfigFault], numbers: AmbiguousNumbers) -> None:
        self._file = file
        self._faults = faults
        self._numbers = numbers
        self._events: Iterator[Any] = yaml.parse(text, Loader=yaml.CSafeLoader)
        self._anchors: dict[str, _Anchor] = {}
        self._value_count = 0
        self._aliased_count = 0
        self._deepest = 0

    def _refusal(self, event: Any, message: str, suggestion: str) -> ConfigError:
        return ConfigError([ConfigFault(self._file, event.start_mark.line + 1, message, suggestion)])

    def document(self) -> Any:
        document = None
        for event in self._events:
            if not isinstance(event, DocumentStartEvent):
                continue
            value = self._value(next(self._events), 0)
            if value is None:
                continue
            if document is not None:
                raise self._refusal(event, "the file holds a second YAML document", "Give each a file of its own.")
            document = value
        return document

    def _reach(self, event: Any, depth: int) -> None:
        self._deepest = max(self._deepest, depth)
        if depth > MAX_NESTING:
            raise self._refusal(event, f"nested deeper than the limit of {MAX_NESTING} levels", "Flatten it.")

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, AliasEvent):
            return self._alias(event, depth)
        count_before = self._value_count
        deepest_outside = self._deepest
        self._deepest = depth
        self._value_count += 1
        if isinstance(event, ScalarEvent):
            value = self._scalar(event)
        else:
            self._reach(event, depth + 1)
            value = self._mapping(depth + 1) if isinstance(event, MappingStartEvent) else self._items(depth + 1)
            value.line = event.start_mark.line + 1
        if event.tag:
            self._check_tag(event, value)
        if event.anchor:
            self._anchors[event.anchor] = _Anchor(
                value, size=self._value_count - count_before, height=self._deepest - depth
            )
        self._deepest = max(self._deepest, deepest_outside)
        return value

    def _scalar(self, event: Any) -> Any:
        self._value_count += len(event.value) // CHARACTERS_PER_VALUE
        is_text = event.tag in TEXT_TAGS if event.tag else bool(event.style)
        value = event.value if is_text else plain_scalar(event.value)
        # JSON has no such numbers, so they could be neither sent nor matched.
        if isinstance(value, float) and not math.isfinite(value):
            message = f"{event.value[:40]} isn't a finite number"
            raise self._refusal(event, message, "Write a number, or put text in quotes.")
        # A tag such as `!!int` says what is meant.
        if isinstance(value, SPELLED) and not event.tag:
            self._numbers.note(value, self._file, event.start_mark.line + 1)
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
        anchor = self._anchors[event.anchor]
        self._value_count += anchor.size
        self._aliased_count += anchor.size
        if self._aliased_count > MAX_ALIASED_VALUES:
            raise self._refusal(event, f"aliases expand past the limit of {MAX_ALIASED_VALUES:,} values", "Use fewer.")
        self._reach(event, depth + anchor.height)
        return anchor.value

    def _items(self, depth: int) -> YamlSequence:
        items = YamlSequence()
        items.lines = []
        for event in self._events:
            if isinstance(event, CollectionEndEvent):
                break
            items.lines.append(event.start_mark.line + 1)
            items.append(self._value(event, depth))
        return items

    def _key(self, event: Any, depth: int) -> str:
        if not isinstance(event, ScalarEvent):
            raise self._refusal(event, "a key should be text", "Put a value that starts with `{{` in quotes.")
        key: str = event.value
        if "\u00a0" in key and not event.style and NO_BREAK_SPACE.search(key):
            raise self._refusal(event, "a no-break space has become part of a key", USE_PLAIN_SPACES)
        if event.anchor or event.tag:
            self._value(event, depth)
        self._value_count += len(key) // CHARACTERS_PER_VALUE
        return key

    def _merge(self, event: Any, mapping: YamlMapping, value: Any) -> None:
        sources = value if isinstance(value, list) else [value]
        for source in sources:
            if not isinstance(source, dict):
                raise self._refusal(event, "`<<` merges mappings only", "Give it an alias of a mapping.")
            for key, item in source.items():
                mapping.setdefault(key, item)

    def _mapping(self, depth: int) -> YamlMapping:
        mapping = YamlMapping()
        mapping.lines = {}
        for event in self._events:
            if isinstance(event, CollectionEndEvent):
                break
            key = self._key(event, depth)
            line = event.start_mark.line + 1
            value = self._value(next(self._events), depth)
            if key == "<<" and not event.style:
                self._merge(event, mapping, value)
            elif key in mapping.lines:
                message = f"duplicate key `{key}`, first on line {mapping.lines[key]}"
                self._faults.append(ConfigFault(self._file, line, message, "Keep one of the two."))
            else:
                mapping[key] = value
                mapping.lines[key] = line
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
    # The parser takes such a line for the start of a text, and fails only on the next.
    if NO_BREAK_SPACE.search(line) or NO_BREAK_SPACE.search(line_before):
        return USE_PLAIN_SPACES
    if "${" in line or "{{" in line:
        return "Put the value with the braces in quotes."
    return "Check the indentation, and put text that holds `: ` or ` #` in quotes."


def load_yaml(file: Path, faults: list[ConfigFault], numbers: AmbiguousNumbers | None = None) -> Any:
    """Read a YAML file. Duplicate keys are added to `faults`, and what can't be parsed raises ConfigError."""
    text = read_text(file)
    try:
        return _YamlBuilder(file, text, faults, numbers or AmbiguousNumbers()).document()
    except yaml.MarkedYAMLError as error:
        index = error.problem_mark.line if error.problem_mark else 0
        problem = error.problem
        if error.context and error.context_mark and error.context_mark.line != index:
            problem = f"{problem}, {error.context} from line {error.context_mark.line + 1}"
    except yaml.reader.ReaderError as error:
        index = text.encode().count(b"\n", 0, error.position)
        problem = error.reason
    lines = text.split("\n")
    line = lines[index] if index < len(lines) else ""
    line_before = next(filter(str.strip, reversed(lines[:index])), "")
    suggestion = _suggestion_for(str(problem), line, line_before)
    raise ConfigError([ConfigFault(file, index + 1, f"not valid YAML: {problem}", suggestion)])
