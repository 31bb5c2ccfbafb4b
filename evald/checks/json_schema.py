"""Holds an answer to a JSON Schema. jsonschema is slow to import, so only a case that has a schema loads it."""

import functools
import json
from collections.abc import Iterator
from typing import Any

from evald.checks.values import search
from evald.errors import NoVerdict
from evald.fields import InvalidValue
from evald.redact import one_line, preview
from evald.transport.replies import load_json


def checked_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """A validator that refuses what isn't a JSON Schema."""
    import jsonschema

    try:
        jsonschema.validators.validator_for(schema).check_schema(schema)
    except (jsonschema.SchemaError, TypeError, AttributeError, ValueError, OverflowError, RecursionError) as error:
        raise InvalidValue(f"isn't a JSON Schema: {getattr(error, 'message', error)}", "Fix the schema.") from None
    return schema


@functools.cache
def _with_timed_patterns(draft: Any) -> Any:
    """jsonschema's own `pattern` can't give up, and would hold up the whole process."""
    import jsonschema

    def pattern(validator: Any, wanted: str, value: Any, schema: Any) -> Iterator[Exception]:
        if isinstance(value, str) and not search(wanted, value):
            yield jsonschema.ValidationError(f"{preview(value)} does not match {preview(wanted)}")

    return jsonschema.validators.extend(draft, {"pattern": pattern})  # type: ignore[no-untyped-call]


def schema_problem(schema: dict[str, Any], output: str) -> str | None:
    """Why the output isn't JSON that fits the schema, or None if it is."""
    import jsonschema
    import referencing
    import referencing.exceptions

    try:
        value = load_json(output)
        json.dumps(value, allow_nan=False)  # Python reads NaN and Infinity, which JSON doesn't have.
    except ValueError:
        return f"the output isn't JSON: {preview(output)}"
    validator_class = _with_timed_patterns(jsonschema.validators.validator_for(schema))
    # With a registry of its own, the validator fetches no `$ref` from the network.
    validator = validator_class(schema, registry=referencing.Registry())
    try:
        error = jsonschema.exceptions.best_match(validator.iter_errors(value))
    except (referencing.exceptions.Unresolvable, RecursionError, ArithmeticError, ValueError) as problem:
        raise NoVerdict(f"the JSON Schema can't be applied: {one_line(str(problem), 120)}") from None
    if error is None:
        return None
    return f"the output breaks its schema at {one_line(f'{error.json_path}: {error.message}', 200)}"
