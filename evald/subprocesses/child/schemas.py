"""Holds a value to a JSON Schema. That can take any time, and only a process can be stopped in the middle of it.

Unlike its siblings, this runs only in evald's own interpreter, and uses evald's dependencies.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import jsonschema
import referencing
import referencing.exceptions
import regex


@functools.cache
def _with_regex_patterns(draft: Any) -> Any:
    """So that `pattern` has the syntax of `matches`, which knows Unicode classes as JSON Schema does."""

    def pattern(validator: Any, wanted: str, value: Any, schema: dict[str, Any]) -> Iterator[Exception]:
        if isinstance(value, str) and not regex.search(wanted, value):
            yield jsonschema.ValidationError(f"{value!r} does not match {wanted!r}")

    return jsonschema.validators.extend(draft, {"pattern": pattern})  # type: ignore[no-untyped-call]


class SchemaValidator:
    """Its public method is an action that evald may ask for."""

    def find_schema_error(self, schema: dict[str, Any], value: Any) -> dict[str, str]:
        """The most telling error under `broken`, or why the schema can't be applied under `unusable`, or nothing."""
        validator_class = _with_regex_patterns(jsonschema.validators.validator_for(schema))
        # With a registry of its own, the validator fetches no `$ref` from the network.
        validator = validator_class(schema, registry=referencing.Registry())
        try:
            error = jsonschema.exceptions.best_match(validator.iter_errors(value))
        except (referencing.exceptions.Unresolvable, RecursionError, ArithmeticError, ValueError) as problem:
            return {"unusable": str(problem)}
        return {} if error is None else {"broken": f"{error.json_path}: {error.message}"}
