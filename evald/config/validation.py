"""Validates parsed data against a model, and words pydantic's errors as faults."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from evald.config.faults import ConfigFault
from evald.config.unknown_keys import Neighbour, advice_on_key
from evald.config.yaml_file import line_of
from evald.fields import InvalidValue
from evald.redact import preview
from evald.suggestions import did_you_mean

M = TypeVar("M", bound=BaseModel)

MAPPING = ("should be a mapping", "Write it as `key: value` pairs.")
LIST = ("should be a list", "Write it as `[a, b]`, or as lines that start with `- `.")
WORDING = {
    "model_type": MAPPING,
    "dict_type": MAPPING,
    "tuple_type": LIST,
    "list_type": LIST,
    "string_type": ("should be text", "Put it in quotes."),
    "bool_type": ("should be true or false", "Write `true` or `false`."),
    "int_type": ("should be a whole number", "Write digits only."),
    "int_from_float": ("should be a whole number", "Write digits only."),
    "float_type": ("should be a number", "Write it without a unit, such as `30` or `0.5`."),
}


def _explain(
    error: ErrorDetails, model: type[BaseModel], subject: str, other_keys: Collection[str], neighbour: Neighbour | None
) -> tuple[str, str]:
    """The message and the suggestion for one of pydantic's errors."""
    kind = error["type"]
    location = error["loc"]
    context = error.get("ctx", {})
    path = ".".join(step for step in location if isinstance(step, str))
    name = f"`{path}`" if path else subject
    if kind == "extra_forbidden":
        steps = (*(step for step in location[:-1] if isinstance(step, str)), str(location[-1]))
        return f"unknown key {name}", advice_on_key(model, steps, tuple(other_keys), neighbour)
    if kind == "missing":
        return f"{subject} has no {name}", f"Add `{location[-1]}`."
    complaint = context.get("error")
    if isinstance(complaint, InvalidValue):
        return f"{name} {complaint}", complaint.suggestion
    if isinstance(complaint, ValueError | AssertionError):  # From a plugin's own validator.
        return f"{name} isn't valid: {complaint}", "Change the value."
    given = "empty" if error["input"] is None else preview(error["input"], 40)
    if kind == "literal_error":
        choices = re.findall(r"[\w.]+", context["expected"].replace(" or ", ", "))
        return f"{name} can't be {given}", did_you_mean(str(error["input"]), choices)
    rule = re.sub(r"^\w+ should", "should", error["msg"])
    rule, suggestion = WORDING.get(kind.replace("_parsing", "_type"), (rule, "Change the value."))
    return f"{name} {rule}, but is {given}", suggestion


@dataclass(frozen=True, slots=True)
class SourceFile:
    """A file that is being checked, and the list that its faults go to."""

    file: Path
    faults: list[ConfigFault]

    def add(self, line: int, message: str, suggestion: str) -> None:
        """Note a fault at that line."""
        self.faults.append(ConfigFault(self.file, line, message, suggestion))

    def validate(
        self,
        model: type[M],
        data: Any,
        *,
        subject: str,
        line: int,
        without: Collection[str] = (),
        neighbour: Neighbour | None = None,
    ) -> M | None:
        """The model, or None once its faults are noted.

        `without` names keys that the caller checks itself, and `neighbour` is where else an unknown key may belong.
        """
        own = data
        if without and isinstance(data, dict):
            own = {key: value for key, value in data.items() if key not in without}
        try:
            return model.model_validate(own)
        except ValidationError as failure:
            errors = failure.errors(include_url=False)
        explained = [(error, *_explain(error, model, subject, without, neighbour)) for error in errors]
        suggestions = {suggestion for _, _, suggestion in explained}
        for error, message, suggestion in explained:
            # One typo is one fault, not an unknown key and a missing one.
            if error["type"] == "missing" and f"Did you mean `{error['loc'][-1]}`?" in suggestions:
                continue
            # pydantic counts the items that passed, so one bad item also makes its list look short.
            if error["type"] == "too_short" and error["input"]:
                continue
            self.add(line_of(data, error["loc"], line), message, suggestion)
        return None

    def validate_typed(self, models: Mapping[str, type[M]], data: Any, *, subject: str, line: int) -> M | None:
        """Validate against the model that the mapping's `type` names."""
        kind = data.get("type") if isinstance(data, dict) else None
        if isinstance(kind, str) and kind.strip().lower() in models:
            data["type"] = kind.strip().lower()
            return self.validate(models[data["type"]], data, subject=subject, line=line)
        problem = "has no `type`" if kind is None else f"has the unknown `type` {preview(kind)}"
        self.add(line_of(data, ("type",), line), f"{subject} {problem}", did_you_mean(str(kind or ""), models))
        return None
