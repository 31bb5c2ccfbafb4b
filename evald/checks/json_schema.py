"""Holds an answer to a JSON Schema. jsonschema is slow to import, so only a case that has a schema loads it."""

import json
from typing import Any

from evald.errors import NoVerdict, TimedOut
from evald.fields import InvalidValue
from evald.redact import one_line, preview
from evald.subprocesses.shared_pools import SharedPools
from evald.transport.replies import load_json

SCHEMA_SECONDS = 5


def checked_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """A validator that refuses what isn't a JSON Schema."""
    import jsonschema

    try:
        jsonschema.validators.validator_for(schema).check_schema(schema)
    except (jsonschema.SchemaError, TypeError, AttributeError, ValueError, OverflowError, RecursionError) as error:
        raise InvalidValue(f"isn't a JSON Schema: {getattr(error, 'message', error)}", "Fix the schema.") from None
    return schema


async def schema_problem(schema: dict[str, Any], output: str, children: SharedPools) -> str | None:
    """Why the output isn't JSON that fits the schema, or None if it is. Raises NoVerdict if that can't be told."""
    try:
        value = load_json(output)
        json.dumps(value, allow_nan=False)  # Python reads NaN and Infinity, which JSON doesn't have.
    except ValueError:
        return f"the output isn't JSON: {preview(output)}"
    arguments = {"schema": schema, "value": value}
    try:
        found = await children.call("find_schema_error", arguments, seconds=SCHEMA_SECONDS, python=None, paths=())
    except TimedOut:
        raise NoVerdict(f"the JSON Schema took more than {SCHEMA_SECONDS} s; simplify it") from None
    if "unusable" in found:
        raise NoVerdict(f"the JSON Schema can't be applied: {one_line(found['unusable'], 120)}")
    return f"the output breaks its schema at {one_line(found['broken'], 200)}" if found else None
