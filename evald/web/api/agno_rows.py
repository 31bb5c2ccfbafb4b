"""One case's result as a row of AgentOS's /eval-runs. What evald doesn't measure is null, and never made up."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from evald.clock import iso
from evald.records.results import CaseDetail
from evald.records.runs import Run
from evald.records.trials import Verdict
from evald.stats import percentile
from evald.store.eval_groups import EVAL_TYPE_OF, EvalRef, EvalType

Json = dict[str, Any]
STATUS = {True: "PASSED", False: "FAILED", None: "ERROR"}
STATISTICS = ("avg", "min", "max", "std_dev", "median", "p95")


@dataclass(frozen=True, slots=True)
class RowData:
    run: Run
    result: CaseDetail
    # The stored definition, which leaves defaults out.
    case: Json
    # Of each answered trial. Only a performance row needs them.
    seconds: Sequence[float]

    @property
    def exchange(self) -> Json:
        transcript = self.result.trial and self.result.trial.transcript
        return {"input": "\n".join(self.case.get("input", ())), "output": transcript and transcript.output}


def _passed(verdicts: Sequence[Verdict]) -> bool | None:
    marks = {verdict.passed for verdict in verdicts}
    return False if False in marks else True if marks == {True} else None


def _graded(verdicts: Sequence[Verdict]) -> tuple[Json, Json]:
    """The fields of the one result, and those of the scores over it."""
    score = next((verdict.score for verdict in verdicts if verdict.score is not None), None)
    reason = "; ".join(verdict.detail.get("reason") or verdict.reason for verdict in verdicts)
    scores = dict.fromkeys(("avg_score", "min_score", "max_score"), score) | {"std_dev_score": score and 0}
    return {"score": score, "reason": reason, "passed": _passed(verdicts)}, scores


def _reliability(sources: RowData, verdicts: Sequence[Verdict]) -> tuple[Json, Json]:
    case, trial = sources.case, sources.result.trial
    detail = verdicts[0].detail if verdicts else {}
    names = [call["name"] for call in case.get("expected_tool_calls", ())]
    arguments = case.get("expected_tool_call_arguments") or {}
    calls = (trial and trial.transcript and trial.transcript.tool_calls) or ()
    refused, wrong = detail.get("unexpected", []), detail.get("wrong_arguments", [])
    expected, missing = {*names, *arguments}, detail.get("missing", [])
    data = {
        "failed_tool_calls": refused,
        "passed_tool_calls": [call.name for call in calls if call.name in expected and call.status == "ok"],
        "additional_tool_calls": [call.name for call in calls if call.name not in (*expected, *refused)],
        "missing_tool_calls": missing,
        "failed_argument_checks": wrong + [name for name in detail.get("unmet", ()) if name not in missing + wrong],
        "passed_argument_checks": [name for name in arguments if name not in wrong and _passed(verdicts) is not None],
    }
    return data, {
        "expected_tool_calls": names,
        "allow_additional_tool_calls": case.get("allow_additional_tool_calls", True) and not case.get("exact_match"),
        "expected_tool_call_arguments": {name: each[0] if len(each) == 1 else each for name, each in arguments.items()}
        or None,
    }


def _accuracy(sources: RowData, verdicts: Sequence[Verdict]) -> tuple[Json, Json]:
    result, scores = _graded(verdicts)
    expected = {"expected_output": sources.case.get("expected_output")}
    results = [] if result["passed"] is None else [sources.exchange | expected | result]
    asked = {"input": sources.exchange["input"], "num_iterations": sources.result.outcome.trials}
    unused = {"additional_guidelines": None, "additional_context": None}
    return {"results": results, "mean_score": scores["avg_score"]} | scores, asked | expected | unused


def _judged(sources: RowData, verdicts: Sequence[Verdict]) -> tuple[Json, Json]:
    result, scores = _graded(verdicts)
    criteria, mode = {"criteria": sources.case.get("criteria")}, sources.case.get("judge_mode", "binary")
    results = [] if result["passed"] is None else [sources.exchange | criteria | result]
    threshold = sources.case.get("judge_threshold", 7) if mode == "numeric" else None
    data = {"results": results, "pass_rate": 100.0 * result["passed"] if results else None} | scores
    return data, criteria | {"scoring_strategy": mode, "threshold": threshold, "additional_guidelines": None}


def _performance(sources: RowData, _: Sequence[Verdict]) -> tuple[Json, Json]:
    result: Json = {f"{name}_{unit}": None for unit in ("run_time", "memory_usage") for name in STATISTICS}
    if times := sorted(sources.seconds):
        spread = statistics.stdev(times) if len(times) > 1 else 0
        values = (statistics.mean(times), times[0], times[-1], spread, percentile(times, 0.5), percentile(times, 0.95))
        result |= {f"{name}_run_time": value for name, value in zip(STATISTICS, values, strict=True)}
    limits = {key: sources.case.get(key) for key in ("max_seconds", "max_tokens")}
    data = {"result": result, "runs": [{"runtime": each, "memory": None} for each in sources.seconds]}
    return data, {"num_iterations": sources.result.outcome.trials, "warmup_runs": 0} | limits


# Each gives a row's `eval_data` and `eval_input`.
BUILDERS: dict[EvalType, Callable[[RowData, Sequence[Verdict]], tuple[Json, Json]]] = {
    "reliability": _reliability,
    "accuracy": _accuracy,
    "agent_as_judge": _judged,
    "performance": _performance,
}


def eval_row(ref: EvalRef, sources: RowData) -> Json:
    run, outcome, trial = sources.run, sources.result.outcome, sources.result.trial
    verdicts = [each for each in (trial.verdicts if trial else ()) if EVAL_TYPE_OF[each.check] == ref.eval_type]
    data, asked = BUILDERS[ref.eval_type](sources, verdicts)
    row_id = f"{run.id}.{ref.position}.{ref.eval_type}"
    own = {"run_id": run.id, "suite": run.suite, "status": outcome.status, "reason": outcome.reason}
    return {
        "id": row_id,
        "agent_id": ref.agent_id,
        "model_id": ref.model_id,
        "model_provider": None,
        "team_id": ref.team_id,
        "workflow_id": None,
        "name": outcome.name,
        "evaluated_component_name": ref.team_id or ref.agent_id,
        "user_id": None,
        "eval_type": ref.eval_type,
        "eval_data": {"run_id": row_id, "eval_status": STATUS[_passed(verdicts)], **data, "evald": own},
        "eval_input": asked,
        "created_at": iso(run.finished_at),
        "updated_at": iso(run.finished_at),
    }
