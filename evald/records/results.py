"""What a run concluded about each case, and the sum of it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from evald.records.trials import CheckName, ErrorSource, Trial, Verdict
from evald.stats import pass_hat_k, percentile

CaseStatus = Literal["pass", "fail", "error", "skipped", "flaky"]
# What the trials proved, which is what moves incidents. None means that they proved nothing.
Finding = Literal["healthy", "failing"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Outcome:
    """The small part of a case's result, which may be held for every case of a run at once."""

    position: int
    name: str
    case_version: str
    status: CaseStatus
    reason: str | None = None
    # The counts behind the status, in words.
    evidence: str | None = None
    finding: Finding | None = None
    error_source: ErrorSource | None = None
    record: str = ""
    muted: bool = False
    trials: int = 0
    trials_passed: int = 0
    attempts: int = 0
    target: str = ""
    target_version: str | None = None
    model: str | None = None
    judge_model: str | None = None
    # The kinds of check that the case has, parted by spaces.
    checks: str = ""
    # The median over its answered trials.
    duration_seconds: float | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    # The number of the trial that stands for the case: the first that ended as the case did.
    shown_trial: int | None = None

    @property
    def passed(self) -> bool:
        return self.status in ("pass", "flaky")

    @property
    def graded(self) -> bool:
        return self.status not in ("error", "skipped")


@dataclass(frozen=True, slots=True)
class CaseDetail:
    suite: str
    outcome: Outcome
    tags: Sequence[str] = ()
    trial: Trial | None = None

    def verdicts(self, *checks: CheckName) -> list[Verdict]:
        return [verdict for verdict in self.trial.verdicts if verdict.check in checks] if self.trial else []

    def passed(self, *checks: CheckName) -> bool | None:
        """Whether these checks passed in the shown trial. None if the case has none of them, or one is undecided."""
        marks = {verdict.passed for verdict in self.verdicts(*checks)}
        return False if False in marks else True if marks == {True} else None

    def to_json(self) -> dict[str, Any]:
        outcome, trial = self.outcome, self.trial
        transcript = trial.transcript if trial else None
        tools = next((verdict.detail for verdict in self.verdicts("tools")), {})
        judged = [verdict for verdict in self.verdicts("criteria", "accuracy") if verdict.passed is not None]
        return {
            "suite": self.suite,
            "name": outcome.name,
            "tags": list(self.tags),
            "status": outcome.status,
            "passed": outcome.passed,
            "muted": outcome.muted,
            "reason": outcome.reason,
            "evidence": outcome.evidence,
            "trials": outcome.trials,
            "trials_passed": outcome.trials_passed,
            "attempts": outcome.attempts,
            "output": transcript and transcript.output,
            "model": outcome.model,
            "session_id": trial and trial.session_id,
            "duration_seconds": outcome.duration_seconds if outcome.duration_seconds is not None else _waited(trial),
            "input_tokens": outcome.input_tokens,
            "output_tokens": outcome.output_tokens,
            "tools_called": [call.name for call in (transcript and transcript.tool_calls) or ()],
            "missing_tool_calls": tools.get("missing", []),
            "unexpected_tool_calls": tools.get("unexpected", []),
            "reliability_passed": self.passed("tools"),
            "judge_passed": self.passed("criteria", "accuracy"),
            "judge_score": min((verdict.score for verdict in judged if verdict.score is not None), default=None),
            "judge_reason": " ".join(verdict.detail["reason"] for verdict in judged) or None,
            "verdicts": [verdict.to_json() for verdict in trial.verdicts] if trial else [],
            "timed_out": bool(trial and trial.timed_out),
            "skipped": outcome.status == "skipped",
            "error": None if outcome.graded else outcome.reason,
        }


def _waited(trial: Trial | None) -> float:
    return trial.duration_seconds if trial else 0.0


@dataclass(slots=True)
class SummaryBuilder:
    """Adds up outcomes one at a time, so that they needn't all be kept."""

    statuses: Counter[CaseStatus] = field(default_factory=Counter)
    muted: int = 0
    # Cases that keep the run from being green.
    blocking: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    durations: list[float] = field(default_factory=list)
    repeated: list[tuple[int, int]] = field(default_factory=list)

    def add(self, outcomes: Iterable[Outcome], *, trials: int) -> None:
        """`trials` is how many the run asked of each case."""
        for outcome in outcomes:
            self.statuses[outcome.status] += 1
            self.muted += outcome.muted
            self.blocking += not (outcome.passed or outcome.muted)
            self.input_tokens += outcome.input_tokens
            self.output_tokens += outcome.output_tokens
            if outcome.duration_seconds is not None:
                self.durations.append(outcome.duration_seconds)
            if trials > 1:
                self.repeated.append((outcome.trials_passed, trials))

    def summary(self, *, broken: bool = False) -> dict[str, Any]:
        """`broken` says that a run went wrong outside its cases, as when its teardown fails."""
        total, passed = self.statuses.total(), self.statuses["pass"] + self.statuses["flaky"]
        ordered = sorted(self.durations)
        summary = {
            "total": total,
            "passed": passed,
            "failed": total - passed,
            "errored": self.statuses["error"],
            "flaky": self.statuses["flaky"],
            "skipped": self.statuses["skipped"],
            "muted": self.muted,
            "status": "PASS" if total and not self.blocking and not broken else "FAIL",
            "latency_median_seconds": round(percentile(ordered, 0.5), 4) if ordered else None,
            "latency_p95_seconds": round(percentile(ordered, 0.95), 4) if ordered else None,
            "input_tokens": self.input_tokens,
            "output_tokens": self.output_tokens,
        }
        return summary | {"pass_hat_k": pass_hat_k(self.repeated)} if self.repeated else summary
