"""evald guards LLM agents against regressions.

The Python API is loaded on first use, because every command imports this file. `__init__.pyi` holds its types.
"""

from importlib import import_module

__version__ = "0.1.0"

_EXPORTS = {
    "judge.config": ("JudgeConfig",),
    "errors": ("EvaldError", "NoVerdict", "Transient"),
    "evals.accuracy": ("AccuracyEval", "AccuracyEvaluation", "AccuracyResult"),
    "evals.agent_as_judge": ("AgentAsJudgeEval", "AgentAsJudgeEvaluation", "AgentAsJudgeResult"),
    "evals.case": ("Case", "CaseResult", "JudgeMode", "SuiteResult"),
    "evals.command": ("acli", "cli"),
    "evals.reliability": ("ReliabilityEval", "ReliabilityResult"),
    "evals.reliability_evaluator": ("ReliabilityEvaluationResult", "ReliabilityEvaluator", "ToolCallCheck"),
    "evals.suite": ("arun_cases", "run_cases"),
    "formats": ("read_reply",),
    "records.transcript": ("InterimText", "ToolCall", "Transcript", "Usage"),
    # For plugins.
    "channels.base": ("Channel", "DeliveryError"),
    "channels.message": ("AlertMessage",),
    "channels.notification": ("Notification",),
    "checks.base": ("Check", "CheckContext"),
    "fields": ("Secret",),
    "formats.base": ("ReplyFormat",),
    "records.events": ("Event",),
    "records.trials": ("Verdict",),
    "targets.base": ("Target", "TargetRequest"),
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
_INSTEAD = {
    "AccuracyEvaluator": "AccuracyEval, which takes an Upsonic Agent too",
    "PerformanceEval": "`max_seconds` and `max_tokens` in a suite",
    "PerformanceEvaluator": "`max_seconds` and `max_tokens` in a suite",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name in _INSTEAD:
        raise ImportError(f"evald has no {name}. Use {_INSTEAD[name]}.")
    if name not in _HOMES:
        raise AttributeError(f"module 'evald' has no attribute {name!r}")
    return getattr(import_module(f"evald.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
