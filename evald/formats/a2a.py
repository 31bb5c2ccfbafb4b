"""The `a2a` format: the Agent2Agent protocol over JSON-RPC, in version 1.0 or 0.3."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from evald.errors import NoVerdict
from evald.formats.a2a_tasks import WORKING_STATES, Task, parts_of, unwrapped
from evald.formats.endings import failure_steps
from evald.formats.events import StreamReader
from evald.formats.protocol import Dialogue, ProtocolFormat
from evald.formats.run_errors import run_failure
from evald.formats.shapes import WrongShape, as_text, optional_mapping
from evald.formats.steps import Answer, End, Failure, HiddenCalls, ModelMessage, NoAnswer, Step, Text
from evald.records.transcript import PendingTurn, Transcript
from evald.redact import one_line, preview
from evald.transport.streams import Event, EventStream

NO_CALLS = HiddenCalls("A2A has no place for tool calls", is_by_design=True)
# How a server of 0.3 refuses a request of 1.0: an invalid request, an unknown method, an unsupported version.
VERSION_ERRORS = (-32600, -32601, -32009)


def _metadata(part: dict[str, Any]) -> dict[str, Any]:
    return optional_mapping(part.get("metadata"), "a part's `metadata`")


def _said(parts: Iterable[dict[str, Any]]) -> str:
    """The text of the parts, with data as JSON. Files have none."""
    # Google's ADK passes on its thoughts and calls too. A call that raised or waits looks clean there, so none is read.
    shown = [part for part in parts if not any(_metadata(part).get(key) for key in ("adk_thought", "adk_type"))]
    return "".join(as_text(part.get("text", part.get("data"))) for part in shown)


def _ending(state: str | None, said: str) -> End | Failure | None:
    words = f": {one_line(said)}" if said else ""
    if state == "input-required":
        return End("paused", f"the task is waiting for input{words}", waiting=None)
    if state == "rejected":
        return End("blocked", f"the task was rejected{words}")
    if state == "failed":
        return run_failure(said or "the task's state is failed")
    if state != "completed":
        return Failure(NoVerdict(f"the answer is unfinished: the task's state is {preview(state)}{words}"))
    return None


def _task_steps(task: Task) -> Iterator[Step]:
    messages = [parts_of(message) for message in task.earlier_messages]
    status = parts_of(task.status_message or {})
    yield NO_CALLS
    work = "\n\n".join(filter(None, map(_said, task.artifacts.values())))
    # The artifacts are the work of a completed task. Any other has its question or its reason in the status.
    last = [_said(status), work] if task.state == "completed" else [work, _said(status)]
    *before, answer = [text for text in (*map(_said, messages), *last) if text.strip()] or [""]
    for text in before:
        yield from (ModelMessage(), Text(text))
    if ending := _ending(task.state, _said(status)):
        yield ending
    yield Answer(answer) if answer else NoAnswer(NoVerdict("the task is completed, with no text or data in it"))


def _task_in(reply: Any) -> Task:
    """The task of a reply that has been read already."""
    task = Task()
    StreamReader(reply if isinstance(reply, EventStream) else EventStream([Event(reply)])).read(task.take)
    return task


def _is_older(body: Any) -> bool:
    """Whether a request is of 0.3, whose methods are named like `message/send`."""
    return isinstance(body, dict) and "/" in as_text(body.get("method"))


def _as_older(body: dict[str, Any]) -> dict[str, Any]:
    params = body["params"]
    parts = [{"kind": "text" if "text" in part else "data"} | part for part in parts_of(params["message"])]
    message = params["message"] | {"kind": "message", "role": "user", "parts": parts}
    configuration = {"blocking": True} | optional_mapping(params.get("configuration"), "`configuration`")
    return body | {"method": "message/send", "params": params | {"message": message, "configuration": configuration}}


def _request_for_progress(body: dict[str, Any], reply: dict[str, Any]) -> dict[str, Any] | None:
    """The request for a task that is still working. Not every server waits for its end before it replies."""
    task = _task_in(reply)
    if task.state not in WORKING_STATES or not task.id or "result" not in reply:
        return None
    if _is_older(body):
        return body | {"method": "tasks/get", "params": {"id": task.id}}
    # A server that wraps the task when asked for it, or doesn't at first, isn't answering the method that was sent.
    if ("task" in reply["result"]) == (body.get("method") == "GetTask"):
        return None
    tenant = optional_mapping(body.get("params"), "`params`").get("tenant")
    return body | {"method": "GetTask", "params": {"id": task.id} | ({"tenant": tenant} if tenant else {})}


class A2aFormat(ProtocolFormat):
    """Sends each turn as a message of one context, and reads the task or the message that comes back."""

    blind_spots = (
        "An answer that the model cut off looks whole, and a provider's refusal looks like no answer: use `traces`.",
        "A wait for approval and a question look alike, so either is an answer if a turn follows: use `ends: paused`.",
    )

    def request(self, dialogue: Dialogue) -> dict[str, Any]:
        last = _task_in(dialogue.replies[-1]) if dialogue.replies else Task()
        message = {
            "messageId": dialogue.message_id,
            # A server may put an id of its own in place of the client's.
            "contextId": last.context_id or dialogue.session_id,
            "role": "ROLE_USER",
            "parts": [{"text": dialogue.turn.input}],
        }
        if last.state == "input-required" and last.id:
            message["taskId"] = last.id
        return {"jsonrpc": "2.0", "id": dialogue.message_id, "method": "SendMessage", "params": {"message": message}}

    def headers(self, body: Any) -> dict[str, str]:
        return {} if _is_older(body) else {"A2A-Version": "1.0"}

    def follow_up(self, body: Any, reply: Any) -> dict[str, Any] | None:
        if not (isinstance(body, dict) and isinstance(reply, dict) and "jsonrpc" in body):
            return None
        if isinstance(error := reply.get("error"), dict):
            params = body.get("params")
            has_message = isinstance(params, dict) and isinstance(params.get("message"), dict)
            is_refused = body.get("method") == "SendMessage" and error.get("code") in VERSION_ERRORS
            return _as_older(body) if is_refused and has_message else None
        return _request_for_progress(body, reply)

    def without_history(self, reply: Any, dialogue: Dialogue) -> Any:
        """A task that goes on after a question still has the artifacts of the turns before."""
        task_id = _task_in(reply).id
        earlier = [task for task in map(_task_in, dialogue.replies) if task_id and task.id == task_id]
        old = {
            key: parts for task in earlier if task.state == "input-required" for key, parts in task.artifacts.items()
        }

        def without_old(data: Any) -> Any:
            found = unwrapped(data) if isinstance(data, dict) else None
            if not (old and found and found[0] == "task" and isinstance(found[1].get("artifacts"), list)):
                return data
            task = found[1]
            new = [each for each in task["artifacts"] if old.get(as_text(each.get("artifactId"))) != parts_of(each)]
            return {"task": task | {"artifacts": new}}

        if isinstance(reply, EventStream):
            return replace(reply, events=[replace(event, data=without_old(event.data)) for event in reply.events])
        return without_old(reply)

    def may_be_a_question(self, transcript: Transcript) -> bool:
        return transcript.ends == "paused"

    def steps(self, reply: dict[str, Any]) -> Iterator[Step]:
        task = Task()
        if reply.get("error"):
            yield run_failure(as_text(reply["error"]))
        yield from failure_steps(reply)
        if not task.take("", reply):
            raise WrongShape(f"it has no task and no message; the keys are {preview(list(reply), 120)}")
        yield from _task_steps(task)

    def stream_steps(self, stream: EventStream, turn: PendingTurn | None) -> Iterator[Step]:
        task = Task()
        reader = StreamReader(stream)
        reader.read(task.take)
        yield from reader.verdict_steps(missing="the task's end" if task.state in (None, *WORKING_STATES) else None)
        yield from _task_steps(task)
