"""Fills in a case's `{{trial_id}}`, `{{today}}`, `{{today+N}}` and `{{context.KEY}}` for one trial."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from enum import Enum, auto
from typing import Any
from urllib.parse import quote

from pydantic import ValidationError

from evald.config.case import CaseConfig
from evald.errors import NoVerdict
from evald.formats.shapes import as_text

# Not `{{.Id}}` or `{{ "a": 1 }}`, which are some other program's.
PLACEHOLDER = re.compile(r"\{\{\s*(today\s*[-+][^{}]*?|context\.[^{}]+?|[^\W\d][^{}\s]*)\s*\}\}")
TRIAL_ID = re.compile(r"\{\{\s*trial_id\s*\}\}")
DATE = re.compile(r"today\s*(?:([-+])\s*([0-9]{1,5}))?")
UNFILLED: Any = object()


class _Place(Enum):
    """The kind of value that a placeholder stands in, which decides how it is written there."""

    TEXT = auto()
    # Any JSON value. A placeholder that stands alone keeps its type.
    VALUE = auto()
    REGEX = auto()
    URL = auto()


PLACE_OF_KEY = {
    **dict.fromkeys(("arguments", "expected_tool_call_arguments", "result", "with", "json_schema"), _Place.VALUE),
    **dict.fromkeys(("matches", "not_matches"), _Place.REGEX),
    "url": _Place.URL,
}


@dataclass(slots=True)
class _Filler:
    trial_id: str
    today: date
    context: Mapping[str, Any] = field(default_factory=dict)
    # The placeholders that were left as they are.
    unfilled: list[str] = field(default_factory=list)

    def _from_context(self, path: str) -> Any:
        value: Any = self.context
        for key in [path] if path in self.context else path.split("."):
            if not isinstance(value, Mapping) or key not in value:
                return UNFILLED
            value = value[key]
        return value

    def _value(self, name: str) -> Any:
        if name == "trial_id":
            return self.trial_id
        if match := DATE.fullmatch(name):
            days = int(match[1] + match[2]) if match[1] else 0
            return (self.today + timedelta(days=days)).isoformat()
        return self._from_context(name.removeprefix("context.")) if name.startswith("context.") else UNFILLED

    def _written(self, match: re.Match[str], place: _Place) -> str:
        value = self._value(match[1])
        if value is UNFILLED:
            self.unfilled.append(match[0])
            return match[0]
        text = getattr(value, "spelling", None) or as_text(value)
        if place is _Place.REGEX:
            return re.escape(text)
        return quote(text, safe="", errors="backslashreplace") if place is _Place.URL else text

    def fill(self, value: Any, place: _Place) -> Any:
        """The value with its placeholders filled in, at any depth. What is filled in is never read again."""
        if isinstance(value, dict):
            return {
                self.fill(key, _Place.TEXT): self.fill(item, _place_under(key, place)) for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self.fill(item, place) for item in value]
        if not isinstance(value, str):
            return value
        whole = PLACEHOLDER.fullmatch(value) if place is _Place.VALUE else None
        if whole and (typed := self._value(whole[1])) is not UNFILLED:
            return typed
        return PLACEHOLDER.sub(lambda match: self._written(match, place), value)

    def fill_case(self, keys: dict[str, Any]) -> dict[str, Any]:
        # The context comes first, so that a date in it can be used elsewhere.
        self.context = self.fill(keys.get("context") or {}, _Place.VALUE)
        as_written = {key: keys[key] for key in ("name", "tags", "mute", "target") if key in keys}
        others = {key: value for key, value in keys.items() if key != "context" and key not in as_written}
        filled: dict[str, Any] = self.fill(others, _Place.TEXT)
        return filled | as_written | ({"context": self.context} if keys.get("context") else {})


def _place_under(key: str, place: _Place) -> _Place:
    if place is _Place.VALUE:
        return _Place.REGEX if key == "$matches" else place
    return PLACE_OF_KEY.get(key, place)


def fill_definition(definition: dict[str, Any], trial_id: str, today: date) -> dict[str, Any]:
    """A stored case as one of its trials had it."""
    return _Filler(trial_id, today).fill_case(definition)


def case_for_trial(case: CaseConfig, trial_id: str, today: date) -> CaseConfig:
    """The case with its placeholders filled in. Raises NoVerdict if a value doesn't suit its place."""
    if "{{" not in case.definition:
        return case
    keys = _Filler(trial_id, today).fill_case(case.model_dump(exclude_defaults=True))
    try:
        return case.model_validate(keys)
    except ValidationError as failure:
        error = failure.errors()[0]
        key = ".".join(step for step in error["loc"] if isinstance(step, str))
        problem = error["msg"].removeprefix("Value error, ")
        raise NoVerdict(f"with its placeholders filled in, {f'`{key}`' if key else 'the case'} {problem}") from None


def unfilled_placeholders(case: CaseConfig) -> list[str]:
    """The placeholders of a case that nothing fills, as they are written. They stay as text."""
    if "{{" not in case.definition:
        return []
    filler = _Filler("", date(2000, 1, 1))
    filler.fill_case(json.loads(case.definition))
    return list(dict.fromkeys(filler.unfilled))


def uses_context(case: CaseConfig, keys: Sequence[str]) -> bool:
    """Whether a placeholder of the case is filled with the value that these keys lead to in its context."""
    paths = {".".join(["context", *keys[:count]]) for count in range(1, len(keys) + 1)}
    return not paths.isdisjoint(PLACEHOLDER.findall(case.definition))
