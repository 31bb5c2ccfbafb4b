"""A trial's conversation as a page shows it: turn by turn, with the calls that were expected beside those made."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from evald.checks.patterns import within
from evald.checks.tools import ToolFindings
from evald.config.placeholders import fill_definition
from evald.records.transcript import Transcript
from evald.records.trials import Trial
from evald.web.pages.calls import CallComparison, CallRow, compare_calls, expected_rows

MAX_TURNS = 100
# For all the patterns of one result together. Other pages wait while one is made.
PATTERN_SECONDS = 0.05


@dataclass(frozen=True, slots=True)
class TurnView:
    """One turn, with its calls beside the expected ones."""

    # More than one where a conversation was stored as a single turn.
    inputs: Sequence[str]
    transcript: Transcript
    calls: CallComparison


@dataclass(frozen=True, slots=True)
class ConversationView:
    """The turns of one trial."""

    turns: Sequence[TurnView]
    # What a case of several turns expects of them all. With one turn, that turn has it.
    expected: Sequence[CallRow]
    left_out: int


def _findings(trial: Trial, *turns: int | None) -> ToolFindings:
    return ToolFindings.of(verdict for verdict in trial.verdicts if verdict.turn in turns)


def _view(case: dict[str, Any], trial: Trial, transcript: Transcript) -> ConversationView:
    of_case = expected_rows(case, transcript, _findings(trial, None))
    keys_by_number = dict(enumerate(case.get("turns", ()), 1))
    views = []
    for number, turn in enumerate(transcript.each_turn[:MAX_TURNS], 1):
        keys = keys_by_number.get(number, {})
        expected = expected_rows(keys, turn, _findings(trial, number))
        if not transcript.turns:
            expected += of_case
        calls = compare_calls(expected, turn, [case, keys], _findings(trial, None, number))
        # Results that were handed in or stored without their inputs have those of the case.
        fallback = case.get("input", []) if number == 1 else []
        inputs = fallback if turn.input is None else [turn.input]
        views.append(TurnView(inputs, turn, calls))
    return ConversationView(views, of_case if transcript.turns else [], len(transcript.each_turn) - len(views))


def conversation_of(definition: dict[str, Any], trial: Trial) -> ConversationView | None:
    """The conversation of a trial of that stored case, if anything was seen of it."""
    transcript = trial.transcript
    if transcript is None:
        return None
    case = fill_definition(definition, trial.trial_id, trial.day)
    return within(PATTERN_SECONDS, lambda: _view(case, trial, transcript))
