"""The `expected_output` check."""

from evald.checks.judged import JudgedCheck
from evald.fields import NonEmptyStr


class AccuracyCheck(JudgedCheck):
    """Has the judge score the answer against one that is known to be right."""

    name = "accuracy"
    judged_key = "expected_output"
    task = (
        "Decide how well the agent's last answer agrees with the expected output, which you take as correct. "
        "Facts and completeness count; wording and layout don't."
    )
    heading = "Expected output"

    expected_output: NonEmptyStr | None = None
    """A right answer. The judge scores the agent's against it, and the score must reach `judge_threshold`."""
