"""Checks turn a transcript into verdicts. Each kind is one class in one file, found through CHECKS."""

from evald.checks.base import Check
from evald.registry import Registry

# A case's checks run in this order.
CHECKS = Registry(
    "evald.checks",
    Check,  # type: ignore[type-abstract]
    {
        "ending": "evald.checks.ending:EndingCheck",
        "tools": "evald.checks.tools:ToolsCheck",
        "output": "evald.checks.output:OutputCheck",
        "performance": "evald.checks.performance:PerformanceCheck",
        "custom": "evald.checks.custom:CustomChecks",
        "criteria": "evald.checks.criteria:CriteriaCheck",
        "accuracy": "evald.checks.accuracy:AccuracyCheck",
        "scorer": "evald.checks.scorer:ScorerCheck",
    },
)


def check_class(name: str) -> type[Check]:
    """The class whose labels fit a stored verdict. One from a package that has since been removed gets the defaults."""
    return CHECKS.get(name, Check)


def title_of(name: str) -> str:
    """The heading of a check's column in the Eval Summary."""
    return check_class(name).title or name.replace("_", " ").capitalize()
