"""Checks on the answer's text that need no model."""

import functools
import json
from collections.abc import Iterator
from typing import Any

from evald.checks.values import contrast, search
from evald.config.case import CaseConfig, OutputChecks
from evald.errors import NoVerdict
from evald.records.transcript import Transcript
from evald.records.trials import Verdict
from evald.redact import one_line, preview
from evald.transport.replies import load_json


@functools.cache
def _with_timed_patterns(draft: Any) -> Any:
    """jsonschema's own `pattern` can't give up, and would hold up the whole process."""
    import jsonschema

    def pattern(validator: Any, wanted: str, value: Any, schema: Any) -> Iterator[Exception]:
        if isinstance(value, str) and not search(wanted, value):
            yield jsonschema.ValidationError(f"{preview(value)} does not match {preview(wanted)}")

    return jsonschema.validators.extend(draft, {"pattern": pattern})  # type: ignore[no-untyped-call]


def _schema_problem(schema: dict[str, Any], output: str) -> str | None:
    import jsonschema
    import referencing
    import referencing.exceptions

    try:
        value = load_json(output)
        json.dumps(value, allow_nan=False)  # Python reads NaN and Infinity, which JSON doesn't have.
    except ValueError:
        return f"the output isn't JSON: {preview(output)}"
    # With a registry of its own, the validator fetches no `$ref` from the network.
    validator = _with_timed_patterns(jsonschema.validators.validator_for(schema))(
        schema, registry=referencing.Registry()
    )
    try:
        error = jsonschema.exceptions.best_match(validator.iter_errors(value))
    except (referencing.exceptions.Unresolvable, RecursionError, ArithmeticError, ValueError) as problem:
        raise NoVerdict(f"the JSON Schema can't be applied: {one_line(str(problem), 120)}") from None
    return error and f"the output breaks its schema at {one_line(f'{error.json_path}: {error.message}', 200)}"


def _problems(checks: OutputChecks, output: str) -> Iterator[str]:
    if checks.equals is not None and output.strip() != checks.equals.strip():
        expected, actual = contrast(checks.equals.strip(), output.strip())
        yield f"the output should equal {expected}, but is {actual}"
    for text in checks.contains:
        if text not in output:
            yield f"the output should contain {preview(text)}, but is {preview(output)}"
    for text in checks.not_contains:
        if text in output:
            yield f"the output should not contain {preview(text)}"
    for pattern in checks.matches:
        if not search(pattern, output):
            yield f"the output should match {preview(pattern)}, but is {preview(output)}"
    if checks.json_schema is not None and (problem := _schema_problem(checks.json_schema, output)):
        yield problem


def check_output(case: CaseConfig, transcript: Transcript) -> Verdict:
    assert case.output
    reason = one_line("; ".join(_problems(case.output, transcript.output)), 1000)
    return Verdict("output", not reason, reason or "the output is as expected")
