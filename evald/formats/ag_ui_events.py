"""Takes the events of an AG-UI run."""

from typing import Any

from evald.formats.ag_ui_marks import RawEvents, label_of, mark_outcome
from evald.formats.calls import tool_result
from evald.formats.run_errors import run_failure
from evald.formats.shapes import as_text, mappings
from evald.formats.steps import End, Failure
from evald.formats.streamed_turn import StreamedCall, StreamedTurn, error_step

# They are neither text nor calls.
IGNORED_EVENTS = (
    *("TEXT_MESSAGE_END", "TOOL_CALL_END", "STEP_STARTED", "STEP_FINISHED", "SUBAGENT_FINISHED"),
    *("STATE_DELTA", "ACTIVITY_DELTA"),
)


class RunEvents:
    """What the events of one stream have said so far."""

    def __init__(self) -> None:
        self.turn = StreamedTurn()
        self.raw_events = RawEvents(self.turn)
        self.errors: list[End | Failure] = []
        # The `RUN_FINISHED` event, unless another run has started since.
        self.finished: dict[str, Any] | None = None
        self.usages: list[dict[str, Any]] = []
        self.snapshot: list[dict[str, Any]] = []
        self.state: Any = None
        # LangGraph's adapter sent these before the protocol had interrupts.
        self.older_interrupts: list[dict[str, Any]] = []
        # The error of a sub-agent that the agent itself has said nothing after.
        self.subagent_failure: Failure | None = None
        self._roles: dict[str, Any] = {}
        self._subagents: dict[str, dict[str, Any]] = {}
        self._calls_by_result: dict[str, StreamedCall] = {}
        # What a chunk with no id goes on with.
        self._message_id = ""
        self._call_id = ""

    def take(self, kind: str, event: dict[str, Any]) -> bool:
        """Add an event. Returns whether the protocol has it."""
        self.raw_events.take(event.get("event" if kind == "RAW" else "rawEvent"))
        if kind in ("TEXT_MESSAGE_START", "TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_CHUNK"):
            self._take_text(kind, event)
        elif kind in ("TOOL_CALL_START", "TOOL_CALL_ARGS", "TOOL_CALL_CHUNK"):
            self._take_call(kind, event)
        elif kind == "TOOL_CALL_RESULT":
            self._take_result(event)
        elif kind == "REASONING_ENCRYPTED_VALUE":
            if call := self._calls_by_result.get(as_text(event.get("entityId"))):
                mark_outcome(call, event.get("encryptedValue"))
        elif kind.startswith(("REASONING_", "THINKING_")):
            self.turn.thoughts.append(as_text(event.get("delta")))
        elif kind in ("RUN_STARTED", "RUN_FINISHED"):
            self.finished = event if kind == "RUN_FINISHED" else None
            self.usages += mappings(event.get("usage"), "`usage`")
        elif kind == "RUN_ERROR":
            self.errors.append(error_step(event.get("message"), event.get("code")))
        elif kind == "SUBAGENT_STARTED":
            self._subagents[as_text(event.get("subagentRunId"))] = event
        elif kind == "SUBAGENT_ERROR":
            self._take_subagent_error(event)
        elif kind == "MESSAGES_SNAPSHOT":
            self.snapshot = mappings(event.get("messages"), "a snapshot's `messages`")
        elif kind == "STATE_SNAPSHOT":
            self.state = event.get("snapshot")
        elif kind == "CUSTOM" and event.get("name") == "on_interrupt":
            self.older_interrupts.append({"message": event.get("value")})
        elif kind in ("CUSTOM", "RAW", "ACTIVITY_SNAPSHOT"):
            self.turn.add_own_event(label_of(event), event)
        else:
            return kind in IGNORED_EVENTS
        return True

    def member_of(self, holder: dict[str, Any]) -> str | None:
        """The sub-agent that an event or a message belongs to."""
        run_id = as_text(holder.get("subagentRunId"))
        return as_text(self._subagents.get(run_id, {}).get("name")) or run_id or None

    def _take_text(self, kind: str, event: dict[str, Any]) -> None:
        message_id = self._message_id = as_text(event.get("messageId")) or self._message_id
        if kind == "TEXT_MESSAGE_START":
            self.turn.start_text(message_id)
        self._roles[message_id] = event.get("role") or self._roles.get(message_id, "assistant")
        if self._roles[message_id] == "assistant" and (kind == "TEXT_MESSAGE_CONTENT" or event.get("delta")):
            self.turn.add_text(message_id, event.get("delta"))
            if not event.get("subagentRunId"):
                self.subagent_failure = None

    def _take_call(self, kind: str, event: dict[str, Any]) -> None:
        call_id = self._call_id = as_text(event.get("toolCallId")) or self._call_id
        if kind == "TOOL_CALL_START" or event.get("toolCallName"):
            call = self.turn.start_call(call_id, event.get("toolCallName"))
            call.member = self.member_of(event)
            call.message_id = as_text(event.get("parentMessageId")) or call.message_id
            if kind == "TOOL_CALL_START":
                call.pieces = []  # Some adapters announce a call again when it runs.
        self.turn.call(call_id).pieces.append(as_text(event.get("delta")))

    def _take_result(self, event: dict[str, Any]) -> None:
        marks = event["metadata"] | event if isinstance(event.get("metadata"), dict) else event
        result = tool_result(marks, event.get("toolCallId"), event.get("content"))
        if call := self.turn.add_result(result):
            call.result_id = as_text(event.get("messageId"))
            self._calls_by_result[call.result_id] = call

    def _take_subagent_error(self, event: dict[str, Any]) -> None:
        self.subagent_failure = run_failure(f"{self.member_of(event)}: {as_text(event.get('message'))}")
        started = self._subagents.get(as_text(event.get("subagentRunId")), {})
        if call := self.turn.calls.get(as_text(started.get("parentToolCallId"))):
            call.status = "error"
            call.result = call.result or event.get("message")
