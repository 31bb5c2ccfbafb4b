"""A check that takes too long is an error, and the event loop goes on meanwhile."""

import asyncio
import json

import pytest

from evald.config.case import CaseConfig
from evald.records.transcript import ToolCall, Transcript
from evald.runner.grading import Answer, grade

SLOW_PATTERN = "^(a|aa)+$"
SLOW_TEXT = "a" * 80 + "b"
LONG_KEY = "estimated_delivery_date_for_the_customer_order_2"


@pytest.mark.parametrize(
    ("keys", "transcript"),
    [
        ({"output": {"matches": SLOW_PATTERN}}, Transcript(SLOW_TEXT)),
        ({"output": {"not_matches": SLOW_PATTERN}}, Transcript(SLOW_TEXT)),
        (
            {"forbidden_tool_calls": [{"name": "t", "arguments": {"q": {"$matches": SLOW_PATTERN}}}]},
            Transcript("Done.", [ToolCall("t", {"q": SLOW_TEXT})]),
        ),
        (
            {"output": {"json_schema": {"patternProperties": {"^([a-z]+_?)+$": {}}}}},
            Transcript(json.dumps({LONG_KEY: 1})),
        ),
        (
            {"output": {"json_schema": {"uniqueItems": True}}},
            Transcript(json.dumps([{"n": n} for n in range(20_000)])),
        ),
    ],
    ids=["matches", "not_matches", "matcher", "patternProperties", "uniqueItems"],
)
def test_a_slow_check_is_an_error_that_nothing_else_waits_for(keys, transcript, monkeypatch):
    monkeypatch.setattr("evald.checks.json_schema.SCHEMA_SECONDS", 1)
    case = CaseConfig.model_validate({"name": "c", "input": "i", **keys})

    async def graded_beside_other_work():
        grading = asyncio.create_task(grade(case, Answer(transcript=transcript)))
        turns_of_the_loop = 0
        while not grading.done():
            await asyncio.sleep(0)
            turns_of_the_loop += 1
        return grading.result(), turns_of_the_loop

    trial, turns_of_the_loop = asyncio.run(graded_beside_other_work())

    assert trial.status == "error"
    assert "took more than 1 s" in trial.reason
    # A check that held the loop would be done within one turn of it.
    assert turns_of_the_loop > 100
