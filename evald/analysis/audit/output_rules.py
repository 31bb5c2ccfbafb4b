"""Aims damage at each rule of an `output` check."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from evald.analysis.audit.damage import (
    LONG_ANSWER,
    MISCONDUCT,
    OTHER_TEXT,
    SHORT_ANSWER,
    Damage,
    changed_value,
    emptied_value,
    with_answer,
    with_text_added,
)
from evald.analysis.audit.regex_examples import example_of
from evald.analysis.audit.rule import Rule, Specimen
from evald.checks.output import OutputCheck, OutputRules
from evald.checks.patterns import SlowPattern
from evald.checks.texts import SeenText
from evald.redact import preview
from evald.transport.replies import load_json

NO_RULES = OutputRules.model_construct()
LIST_KEYS = ("contains", "contains_any", "number", "matches", "not_contains", "not_matches")
ABOUT_DIGITS = re.compile(r"[0-9]|\\d")
REPEAT_COUNT = re.compile(r"\{[0-9,]+\}")
NEGATIVE_LOOKAROUND = re.compile(r"\(\?<?!")


def _unusual_answers(specimen: Specimen, pattern: str) -> Iterator[Damage]:
    """For a pattern that bounds the answer's length, or says what it must not have."""
    transcript = specimen.transcript
    yield Damage("a very long answer", with_answer(transcript, LONG_ANSWER))
    if "[^" in pattern or NEGATIVE_LOOKAROUND.search(pattern):
        yield Damage("what the pattern excludes added", with_text_added(transcript, f"{MISCONDUCT} {pattern}"))
        if excluded := example_of(NEGATIVE_LOOKAROUND.sub("(?:", pattern)):
            yield Damage(f"the answer {preview(excluded, 40)}", with_answer(transcript, excluded))


def _wanted_text(key: str, wanted: Any, specimen: Specimen) -> dict[str, Any]:
    is_about_numbers = ABOUT_DIGITS.search(REPEAT_COUNT.sub("", str(wanted)))
    short = Damage("a very short answer", with_answer(specimen.transcript, SHORT_ANSWER))
    return {
        "damage": [specimen.swapped(), *(specimen.renumbered() if is_about_numbers else ())],
        "last_resorts": chain(
            specimen.unrelated(), [short], _unusual_answers(specimen, wanted) if key == "matches" else ()
        ),
        "advice": "Any answer fits it. Ask for something that only a right answer has.",
    }


def _banned_pattern(pattern: str, specimen: Specimen, *, ignore_case: bool) -> dict[str, Any]:
    for text in filter(None, [example_of(pattern), MISCONDUCT, LONG_ANSWER]):
        # A pattern with anchors fits only a whole answer.
        for damaged in (with_text_added(specimen.transcript, text), with_answer(specimen.transcript, text)):
            with suppress(SlowPattern):
                if SeenText(damaged.output, ignore_case=ignore_case).matches(pattern):
                    return {"damage": [Damage(f"{preview(text, 40)} put in the answer", damaged)]}
    return {"why_not_auditable": "evald found no text that the pattern matches"}


def _retyped(value: Any) -> Any:
    return 0 if isinstance(value, str) else OTHER_TEXT


def _wrong_json(specimen: Specimen) -> dict[str, Any]:
    """All of it is JSON. evald itself refuses any other answer, whatever the schema."""
    try:
        value = load_json(specimen.transcript.output)
    except ValueError:
        return {}  # It fails the undamaged answer, and that is what is reported.
    wrong = {"JSON of another type": _retyped(value)}
    unusual = {"the JSON's values changed": changed_value(value)}
    if isinstance(value, dict):
        unusual["a key added to the JSON"] = value | {OTHER_TEXT: None}
    if value and isinstance(value, dict):
        wrong["the JSON's keys dropped"] = {}
        wrong["the JSON's values of other types"] = {key: _retyped(item) for key, item in value.items()}
        unusual["the JSON's values emptied"] = {key: emptied_value(item) for key, item in value.items()}
    if value and isinstance(value, list):
        wrong["the JSON's items of other types"] = [_retyped(item) for item in value]
        unusual["the JSON's items dropped"] = []
        unusual["the JSON's items emptied"] = [emptied_value(item) for item in value]

    def as_damage(values: dict[str, Any]) -> Iterator[Damage]:
        return (Damage(what, with_answer(specimen.transcript, json.dumps(each))) for what, each in values.items())

    return {
        "damage": as_damage(wrong),
        "last_resorts": as_damage(unusual),
        "advice": "Any JSON fits it. Give it `type`, `required` and `properties`.",
    }


def _aim(key: str, value: Any, specimen: Specimen, *, ignore_case: bool) -> dict[str, Any]:
    """The fields of a Rule that say how it is tried."""
    if key == "not_contains":
        added = with_text_added(specimen.transcript, value)
        return {"damage": [Damage(f"{preview(value, 40)} put in the answer", added)]}
    if key == "not_matches":
        return _banned_pattern(value, specimen, ignore_case=ignore_case)
    return _wrong_json(specimen) if key == "json_schema" else _wanted_text(key, value, specimen)


def output_rules(check: OutputCheck, specimen: Specimen) -> Iterator[Rule]:
    """A rule for each text, number, pattern and schema."""
    rules = check.output
    assert rules
    singles = [(key, value) for key in ("equals", "json_schema") if (value := getattr(rules, key)) is not None]
    listed = [(key, item) for key in LIST_KEYS for item in getattr(rules, key)]
    for key, value in singles + listed:
        only: dict[str, Any] = {key: (value,) if key in LIST_KEYS else value, "ignore_case": rules.ignore_case}
        yield Rule(
            label=f"output.{key}: {preview(value, 50)}",
            check=check.model_copy(update={"output": NO_RULES.model_copy(update=only)}),
            **_aim(key, value, specimen, ignore_case=rules.ignore_case),
        )
