from evald.channels.base import Channel, DeliveryError
from evald.channels.message import AlertMessage
from evald.channels.notification import Notification
from evald.checks.base import Check, CheckContext
from evald.errors import EvaldError, NoVerdict, Transient
from evald.evals.accuracy import AccuracyEval, AccuracyEvaluation, AccuracyResult
from evald.evals.agent_as_judge import AgentAsJudgeEval, AgentAsJudgeEvaluation, AgentAsJudgeResult
from evald.evals.case import Case, CaseResult, JudgeMode, SuiteResult
from evald.evals.command import acli, cli
from evald.evals.reliability import ReliabilityEval, ReliabilityResult
from evald.evals.reliability_evaluator import ReliabilityEvaluationResult, ReliabilityEvaluator, ToolCallCheck
from evald.evals.suite import arun_cases, run_cases
from evald.fields import Secret
from evald.formats import read_reply
from evald.formats.base import ReplyFormat
from evald.judge.config import JudgeConfig
from evald.records.events import Event
from evald.records.transcript import InterimText, ToolCall, Transcript, Usage
from evald.records.trials import Verdict
from evald.targets.base import Target, TargetRequest

__version__: str
__all__ = [
    "AccuracyEval", "AccuracyEvaluation", "AccuracyResult", "AgentAsJudgeEval", "AgentAsJudgeEvaluation",
    "AgentAsJudgeResult", "AlertMessage", "Case", "CaseResult", "Channel", "Check", "CheckContext", "DeliveryError",
    "EvaldError", "Event", "InterimText", "JudgeConfig", "JudgeMode", "NoVerdict", "Notification", "ReliabilityEval",
    "ReliabilityEvaluationResult", "ReliabilityEvaluator", "ReliabilityResult", "ReplyFormat", "Secret", "SuiteResult",
    "Target", "TargetRequest", "ToolCall", "ToolCallCheck", "Transcript", "Transient", "Usage", "Verdict", "acli",
    "arun_cases", "cli", "read_reply", "run_cases",
]  # fmt: skip
