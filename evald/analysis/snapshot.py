"""Writes down the tool calls that a run made as new cases, which expect those calls."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError
from sqlalchemy import Connection

from evald.analysis.failure_context import case_as_run
from evald.analysis.lint import LIVE_TAG
from evald.checks.matchers import MATCHERS
from evald.checks.tools import ToolsCheck
from evald.config.case import CaseConfig
from evald.config.placeholders import PLACEHOLDER, case_for_trial
from evald.fields import MAX_NAME_LENGTH, tag_keys
from evald.records.results import CaseDetail, Outcome
from evald.records.runs import Run
from evald.records.transcript import INTERRUPTIONS, ToolCall
from evald.records.trials import Trial
from evald.redact import MASK
from evald.store.plans import case_definitions
from evald.store.results import PAGE, case_results, trials_of
from evald.subprocesses.child.frameworks import DELEGATION_TOOLS

PINNED_TAG = "pinned"
CARRIED_KEYS = ("context", "timeout_seconds", "setup", "teardown")
# Past these, an argument is prose or a document, which no agent repeats to the letter.
MAX_ARGUMENT_LENGTH = 500
MAX_CONTAINERS = 20
# What storing leaves in place of a secret, a character that can't be stored, or a number that isn't finite.
ALTERED = re.compile(rf'{re.escape(MASK)}|\\\\u(0000|d[89a-f])|"(nan|-?inf)"')


@dataclass(frozen=True, slots=True)
class CaseSnapshot:
    """A new case that expects the calls which one case made in a run."""

    outcome: Outcome
    # The new case's keys, or why there is none.
    keys: dict[str, Any] | None = None
    why_not: str | None = None


def _calls(trial: Trial) -> Sequence[ToolCall]:
    return (trial.transcript and trial.transcript.tool_calls) or ()


def _repeatable_arguments(call: ToolCall, trial: Trial) -> dict[str, Any]:
    kept: dict[str, Any] = {}
    arguments = call.arguments if isinstance(call.arguments, dict) else {}
    for key, value in arguments.items():
        if call.name in DELEGATION_TOOLS and key == "task":
            continue  # The leader words it anew each time.
        text = json.dumps({key: value}, ensure_ascii=False)
        too_big = len(text) > MAX_ARGUMENT_LENGTH or text.count("{") + text.count("[") > MAX_CONTAINERS
        own_to_trial = trial.session_id and trial.session_id in text
        if not (too_big or own_to_trial or key in MATCHERS or ALTERED.search(text) or PLACEHOLDER.search(text)):
            kept |= json.loads(text.replace(trial.trial_id, "{{trial_id}}"))
    return kept


def _as_expected(value: Any) -> Any:
    """A tool's own `$` key must not be read as a matcher."""
    return {"$literal": value} if isinstance(value, dict | list) and '"$' in json.dumps(value) else value


def _clean_calls(trial: Trial, name: str) -> list[dict[str, Any]]:
    """The repeatable arguments of each clean call to that tool."""
    calls = [call for call in _calls(trial) if call.name == name and call.status == "ok"]
    return [_repeatable_arguments(call, trial) for call in calls]


def _entries(trials: Sequence[Trial]) -> Iterator[dict[str, Any]]:
    """What all of the trials have in common. Calls of one tool are paired in the order that they were made."""
    for name in dict.fromkeys(call.name for trial in trials for call in _calls(trial)):
        by_trial = [_clean_calls(trial, name) for trial in trials]
        if not all(by_trial):
            yield {"name": name, "times": {"min": 0}}
        for first, *others in zip(*by_trial, strict=False):
            entry: dict[str, Any] = {"name": name}
            if shared := [key for key in first if all(key in other and other[key] == first[key] for other in others)]:
                entry["arguments"] = {key: _as_expected(first[key]) for key in shared}
            yield entry


def _passes_all(keys: dict[str, Any], trials: Sequence[Trial]) -> bool:
    try:
        case = CaseConfig.model_validate(keys)
    except ValidationError:
        return False
    for trial in trials:
        check = case_for_trial(case, trial.trial_id, trial.day).check(ToolsCheck)
        if not (check and trial.transcript and check.verdict_on(trial.transcript).passed):
            return False
    return True


def _snapshot(result: CaseDetail, case: CaseConfig | None, all_trials: Sequence[Trial]) -> CaseSnapshot:
    outcome = result.outcome
    visible = [trial for trial in all_trials if trial.answer and trial.answer.shows_all_calls]
    trials = [trial for trial in visible if trial.status == "pass"] or visible
    if not trials:
        answered = any(trial.answer for trial in all_trials)
        return CaseSnapshot(
            outcome, why_not="the reply doesn't show its tool calls" if answered else "it got no answer"
        )
    if case is None:
        return CaseSnapshot(outcome, why_not="it can't be restored as the run had it")
    if case.is_in_code:
        return CaseSnapshot(outcome, why_not="its agent is in an Agno evals file, and a suite's cases need a target")
    if case.simulated_user:
        return CaseSnapshot(outcome, why_not="its simulated user says something else each time")
    if any(turn.ends in INTERRUPTIONS for trial in trials if trial.answer for turn in trial.answer.each_turn):
        return CaseSnapshot(outcome, why_not="the agent was paused or blocked")
    if any(trial.called_forbidden_tool for trial in trials):
        return CaseSnapshot(outcome, why_not="it called a forbidden tool")
    definition = json.loads(case.definition)
    name = f"{outcome.name}_{PINNED_TAG}"
    keys = {
        "name": name if len(name) <= MAX_NAME_LENGTH else outcome.name,
        "input": case.input[0] if len(case.input) == 1 else list(case.input),
        "tags": [PINNED_TAG, LIVE_TAG] if LIVE_TAG in tag_keys(result.tags) else [PINNED_TAG],
        "target": outcome.target,
        **{key: definition[key] for key in CARRIED_KEYS if key in definition},
        "expected_tool_calls": list(_entries(trials)),
        "allow_additional_tool_calls": False,
    }
    if not _passes_all(keys, trials):
        return CaseSnapshot(outcome, why_not="its calls can't be written as a case")
    return CaseSnapshot(outcome, keys)


def snapshots_of(connection: Connection, run: Run, live_cases: Sequence[CaseConfig]) -> list[CaseSnapshot]:
    """A snapshot of each case of the run. `live_cases` are those of its suite today."""
    live = {case.name: case for case in live_cases}
    snapshots = []
    position = -1
    while page := case_results(connection, run, after=position, limit=PAGE):
        definitions = case_definitions(connection, [result.outcome.case_version for result in page])
        for result in page:
            outcome = result.outcome
            position = outcome.position
            case = case_as_run(outcome, definitions.get(outcome.case_version, {}), live.get(outcome.name))
            snapshots.append(_snapshot(result, case, trials_of(connection, run.seq, position)))
    return snapshots
