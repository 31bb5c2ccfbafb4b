"""Grades a transcript directly, with no target or run around it."""

import asyncio

from evald.config.case import CaseConfig
from evald.runner.grading import Answer, grade


def verdict_of(keys, transcript, seconds=0):
    """The verdict of the one check that these case keys ask for."""
    case = CaseConfig.model_validate({"name": "c", "input": "i", **keys})
    (only,) = asyncio.run(grade(case, Answer(transcript=transcript, seconds=seconds))).verdicts
    return only
