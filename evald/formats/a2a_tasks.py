"""Makes one task of an A2A reply, or of a stream's updates, in version 1.0 or 0.3."""

from typing import Any

from evald.formats.shapes import WrongShape, as_text, mapping, mappings, optional_mapping

# The key that wraps a result in 1.0, by its `kind` in 0.3.
KINDS = {"task": "task", "message": "message", "status-update": "statusUpdate", "artifact-update": "artifactUpdate"}
WORKING_STATES = ("submitted", "working")


def unwrapped(reply: dict[str, Any]) -> tuple[str, dict[str, Any]] | None:
    """A reply's kind, in the words of 1.0, and its object. None if it is no result of A2A's."""
    # Over HTTP+JSON there is no envelope of JSON-RPC.
    result = reply.get("result", reply)
    if not isinstance(result, dict):
        return None
    if (kind := as_text(result.get("kind"))) in KINDS:
        return KINDS[kind], result
    for key in KINDS.values():
        if isinstance(result.get(key), dict):
            return key, result[key]
    # `GetTask` doesn't wrap its task.
    return ("task", result) if isinstance(result.get("status"), dict) and "state" in result["status"] else None


def parts_of(holder: dict[str, Any]) -> list[dict[str, Any]]:
    """The parts of a message or an artifact."""
    return mappings(holder.get("parts", holder.get("content")), "`parts`")


def is_from_user(message: dict[str, Any]) -> bool:
    """Whether the user sent the message."""
    return message.get("role") in ("user", "ROLE_USER")


class Task:
    """What is known of the task that one turn started or went on with. A bare message counts as a completed one."""

    def __init__(self) -> None:
        self.id: Any = None
        self.context_id: Any = None
        # In the spelling of 0.3, such as `input-required`.
        self.state: str | None = None
        self.status_message: dict[str, Any] | None = None
        # The agent's messages since the user's last, before the one in the status.
        self.earlier_messages: list[dict[str, Any]] = []
        # The parts of each artifact, by its id.
        self.artifacts: dict[str, list[dict[str, Any]]] = {}

    def take(self, _: str, reply: dict[str, Any]) -> bool:
        """Add a reply, or an event of a stream. Returns whether it is one of A2A's results."""
        found = unwrapped(reply)
        if found is None:
            return False
        kind, result = found
        self.context_id = result.get("contextId") or self.context_id
        self.id = result.get("id" if kind == "task" else "taskId") or self.id
        if kind == "message":
            self._take_message(result)
        elif kind == "artifactUpdate":
            self._take_artifact(mapping(result.get("artifact"), "`artifact`"), append=bool(result.get("append")))
        else:
            self._take_status(mapping(result.get("status"), "a task's `status`"))
            for artifact in mappings(result.get("artifacts"), "`artifacts`"):
                self._take_artifact(artifact, append=False)
            if history := mappings(result.get("history"), "`history`"):
                start = max((index + 1 for index, message in enumerate(history) if is_from_user(message)), default=0)
                self.earlier_messages = [message for message in history[start:] if message != self.status_message]
        return True

    def _set_message(self, message: dict[str, Any] | None) -> None:
        if self.status_message and self.status_message != message:
            self.earlier_messages.append(self.status_message)
        self.status_message = message

    def _take_message(self, message: dict[str, Any]) -> None:
        if is_from_user(message) or not parts_of(message):
            raise WrongShape("its `message` isn't one of the agent's, with `parts`")
        self._set_message(message)
        self.state = self.state or "completed"

    def _take_status(self, status: dict[str, Any]) -> None:
        self.state = as_text(status.get("state")).lower().removeprefix("task_state_").replace("_", "-") or "unspecified"
        message = optional_mapping(status.get("message"), "a status's `message`")
        self._set_message(message if message and not is_from_user(message) else None)

    def _take_artifact(self, artifact: dict[str, Any], *, append: bool) -> None:
        key = as_text(artifact.get("artifactId")) or f"#{len(self.artifacts) - append}"
        if not append:
            self.artifacts[key] = []
        self.artifacts.setdefault(key, []).extend(parts_of(artifact))
