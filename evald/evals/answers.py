"""Reads what a user hands in: Agno's runs, Upsonic's tasks and graphs, evald's transcripts, or plain text."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from evald.errors import NoVerdict
from evald.evals.errors import WrongType
from evald.formats import agno, read_reply, upsonic
from evald.formats.shapes import WrongShape, as_text
from evald.records.transcript import Transcript, join_turns
from evald.subprocesses.child import agno_objects, upsonic_objects
from evald.subprocesses.child.plain import is_a, to_plain

# A post-hook is given a run that is still RUNNING, and so is a test that builds its run by hand.
GRADABLE_STATUSES = ("completed", "running")


@dataclass(frozen=True, slots=True)
class Answer:
    transcript: Transcript
    # Why it can't be graded. The transcript then holds whatever happened before that.
    problem: str | None = None
    input: str = ""
    # {"agent": id} or {"team": id}, where that is known.
    subject: dict[str, str] = field(default_factory=dict)
    seconds: float = 0.0
    session_id: str | None = None


def no_answer(problem: str) -> Answer:
    return Answer(Transcript(""), problem)


def _problem(format_name: str, reply: dict[str, Any]) -> str | None:
    try:
        read_reply(format_name, reply)
    except NoVerdict as error:
        return str(error)
    return None


def _settled(run: dict[str, Any]) -> dict[str, Any]:
    status = "COMPLETED" if str(run["status"]).lower() in GRADABLE_STATUSES else run["status"]
    return run | {"status": status, "member_responses": [_settled(member) for member in run["member_responses"]]}


def subject_of(*, agent_id: str | None, team_id: str | None) -> dict[str, str]:
    return {"team": team_id} if team_id else {"agent": agent_id} if agent_id else {}


def _from_run(run: Any) -> Answer:
    dumped = agno_objects.dump_run(run)
    return Answer(
        agno.read_any_status(dumped),
        _problem("agno", _settled(dumped)),
        run.input.input_content_string() if run.input else "",
        subject_of(agent_id=dumped["agent_id"], team_id=dumped["team_id"]),
        getattr(run.metrics, "duration", None) or 0.0,
        run.session_id,
    )


def _from_task(task: Any) -> Answer:
    dumped = upsonic_objects.dump_task(task)
    if dumped["status"] is not None:
        problem = _problem("upsonic", dumped)
    else:
        # A test that builds its task by hand gives it calls, and no status.
        problem = None if dumped["tool_calls"] or dumped["response"] is not None else "the task has not been run"
    return Answer(upsonic.read_any_status(dumped), problem, str(task.description))


def _executed_tasks(graph: Any) -> list[Any]:
    """In the order in which they ran. One that failed or paused left no output, and comes last."""
    tasks = {node.id: node.task for node in graph.nodes if is_a(node, "upsonic", "TaskNode")}
    finished = [tasks.pop(node) for node in graph.state.task_outputs if node in tasks]
    return finished + [task for task in tasks.values() if task.is_problematic]


def _joined(answers: Sequence[Answer]) -> Answer:
    if not answers:
        return no_answer("nothing has been run")
    return Answer(
        join_turns([answer.transcript for answer in answers]),
        next((answer.problem for answer in answers if answer.problem), None),
        "\n\n".join(answer.input for answer in answers if answer.input),
        answers[-1].subject,
        sum(answer.seconds for answer in answers),
    )


def _read(given: Any) -> Answer:
    if agno_objects.is_run(given):
        return _from_run(given)
    if upsonic_objects.is_task(given):
        return _from_task(given)
    if is_a(given, "upsonic", "Graph"):
        return _joined([_from_task(task) for task in _executed_tasks(given)])
    if isinstance(given, list | tuple):
        return _joined([_read(each) for each in given])
    if isinstance(given, Transcript | dict):
        return Answer(read_reply("evald", to_plain(given)))
    if isinstance(given, str):
        return Answer(Transcript(given))
    hint = " Await it first." if hasattr(given, "__await__") else ""
    hint = " Run the agent with stream=False." if hasattr(given, "__next__") or hasattr(given, "__anext__") else hint
    raise WrongShape(
        f"it is a {type(given).__name__}, not an Agno run, an Upsonic Task or Graph, a Transcript, "
        f"or a list of those.{hint}"
    )


def read_answer(given: Any, argument: str) -> Answer:
    try:
        return _read(given)
    except (WrongShape, NoVerdict, ValueError) as error:
        raise WrongType(f"`{argument}` can't be read: {error}") from None


def _is_structured(given: Any) -> bool:
    if isinstance(given, list | tuple):
        return all(isinstance(each, str | int | float) or _is_structured(each) for each in given)
    if isinstance(given, dict):
        return "output" not in given
    return isinstance(given, BaseModel) and not is_a(given, "upsonic", "Task", "Graph")


def read_output(given: Any) -> Answer:
    """For a judge, which may also be given an agent's structured output, and then reads all of it as JSON."""
    return read_answer(as_text(to_plain(given)) if _is_structured(given) else given, "output")
