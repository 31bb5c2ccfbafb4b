from evald.errors import EvaldError, NoVerdict
from evald.evals.accuracy import AccuracyEval, AccuracyEvaluation, AccuracyResult
from evald.evals.agent_as_judge import AgentAsJudgeEval, AgentAsJudgeEvaluation, AgentAsJudgeResult
from evald.evals.case import Case, CaseResult, JudgeMode, SuiteResult
from evald.evals.command import acli, cli
from evald.evals.reliability import ReliabilityEval, ReliabilityResult
from evald.evals.reliability_evaluator import ReliabilityEvaluationResult, ReliabilityEvaluator, ToolCallCheck
from evald.evals.suite import arun_cases, run_cases
from evald.formats import read_reply
from evald.judge.config import JudgeConfig
from evald.records.transcript import ToolCall, Transcript, Usage

__version__: str
__all__ = [
    "AccuracyEval", "AccuracyEvaluation", "AccuracyResult", "AgentAsJudgeEval", "AgentAsJudgeEvaluation",
    "AgentAsJudgeResult", "Case", "CaseResult", "EvaldError", "JudgeConfig", "JudgeMode", "NoVerdict",
    "ReliabilityEval", "ReliabilityEvaluationResult", "ReliabilityEvaluator", "ReliabilityResult", "SuiteResult",
    "ToolCall", "ToolCallCheck", "Transcript", "Usage", "acli", "arun_cases", "cli", "read_reply", "run_cases",
]  # fmt: skip
