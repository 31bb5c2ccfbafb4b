"""Reads what a user hands in: a framework's result, a transcript, plain text, or a list of those."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any

from pydantic import BaseModel

from evald.clock import utc_now
from evald.errors import NoVerdict
from evald.evals.errors import WrongType
from evald.formats import reading_of
from evald.formats.shapes import WrongShape, as_text
from evald.records.transcript import Transcript, join_turns, without_repeated_calls
from evald.runner.grading import Answer
from evald.subprocesses.child.frameworks import ADAPTERS, adapter_for_result
from evald.subprocesses.child.frameworks.base import RunRecord
from evald.subprocesses.child.frameworks.watching import WatchedRun
from evald.subprocesses.child.plain import to_plain


@dataclass(slots=True, kw_only=True)
class GivenAnswer(Answer):
    """An answer that was handed to an eval, with what it says of where it comes from."""

    transcript: Transcript = field(default_factory=lambda: Transcript(""))
    input: str = ""
    # {"agent": id} or {"team": id}, where that is known.
    agent_ids: dict[str, str] = field(default_factory=dict)
    # As in a RunRecord. None if it isn't a framework's run.
    run_ids: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        self.started_at = utc_now() - timedelta(seconds=self.seconds)


def _from_reply(format_name: str, reply: Any) -> GivenAnswer:
    reading = reading_of(format_name, reply)
    # The user wrote this one by hand, so its shape is a bad argument and no fault of the agent's.
    if reading.fault and reading.is_in_another_format and format_name == "evald":
        raise reading.fault
    error = reading.fault or reading.interruption
    return GivenAnswer(transcript=reading.transcript, problem=str(error) if error else None)


def _from_record(format_name: str, record: RunRecord) -> GivenAnswer:
    answer = _from_reply(format_name, record.reply)
    return replace(
        answer,
        problem=record.problem or answer.problem,
        input=record.input,
        agent_ids=record.agent_ids,
        seconds=record.seconds,
        session_id=record.session_id,
        run_ids=record.run_ids,
    )


def _from_transcript(given: Transcript) -> GivenAnswer:
    answers = [_from_reply("evald", to_plain(turn)) for turn in given.each_turn]
    turns = [
        replace(answer.transcript, input=turn.input, seconds=turn.seconds, ends=turn.ends, end_reason=turn.end_reason)
        for answer, turn in zip(answers, given.each_turn, strict=True)
    ]
    return GivenAnswer(transcript=join_turns(turns), problem=_first_problem(answers))


def _first_problem(answers: Sequence[GivenAnswer]) -> str | None:
    return next((answer.problem for answer in answers if answer.problem), None)


def _without_continued(answers: Sequence[GivenAnswer]) -> list[GivenAnswer]:
    """A run that continues a paused one has all its calls, and takes its place."""
    kept = []
    later_ids: set[str] = set()
    for answer in reversed(answers):
        own_id = answer.run_ids[0] if answer.run_ids else None
        if own_id not in later_ids:
            kept.append(answer)
        later_ids.update(answer.run_ids or ())
    return kept[::-1]


def _joined(answers: Sequence[GivenAnswer]) -> GivenAnswer:
    answers = _without_continued(answers)
    if not answers:
        return GivenAnswer(problem="nothing has been run")
    if len(answers) == 1:
        return answers[0]
    turns: list[Transcript] = []
    for answer in answers:
        # Each of a framework's runs has only its own calls, even if a model used an id again.
        earlier = tuple(turns) if answer.run_ids is None else ()
        turns += [without_repeated_calls(turn, earlier) for turn in answer.transcript.each_turn]
    return GivenAnswer(
        transcript=join_turns(turns),
        problem=_first_problem(answers),
        input="\n\n".join(answer.input for answer in answers if answer.input),
        agent_ids=answers[-1].agent_ids,
        seconds=sum(answer.seconds for answer in answers),
    )


def _unreadable(given: Any) -> WrongShape:
    kinds = ", ".join(adapter.results_in_words for adapter in ADAPTERS)
    message = f"it is a {type(given).__name__}, not {kinds}, a Transcript, or a list of those."
    if hasattr(given, "__next__") or hasattr(given, "__anext__"):
        message += " Run the agent with stream=False."
    elif hasattr(given, "__await__"):
        message += " Await it first."
    return WrongShape(message)


def _read(given: Any) -> GivenAnswer:
    if isinstance(given, WatchedRun):
        return _from_record("evald", RunRecord(reply=to_plain(given.reply)))
    if adapter := adapter_for_result(given):
        return _joined([_from_record(adapter.format, record) for record in adapter.runs_in(given)])
    if isinstance(given, list | tuple):
        return _joined([_read(each) for each in given])
    if isinstance(given, Transcript):
        return _from_transcript(given)
    if isinstance(given, dict):
        return _from_reply("evald", to_plain(given))
    if isinstance(given, str):
        return _from_reply("evald", {"output": given})
    raise _unreadable(given)


def read_answer(given: Any, argument: str) -> GivenAnswer:
    """Read the value of an argument as an answer. Raises WrongType if it is none."""
    try:
        return _read(given)
    except (NoVerdict, ValueError) as error:
        raise WrongType(f"`{argument}` can't be read: {error}") from None


def _is_structured(given: Any) -> bool:
    if adapter_for_result(given):
        return False
    if isinstance(given, list | tuple):
        return all(isinstance(each, str | int | float) or _is_structured(each) for each in given)
    if isinstance(given, dict):
        return "output" not in given
    return isinstance(given, BaseModel)


def read_output(given: Any) -> GivenAnswer:
    """Read an answer for the judge. It may also be an agent's structured output, which is judged as JSON."""
    return read_answer(as_text(to_plain(given)) if _is_structured(given) else given, "output")
