"""AG-UI's messages: those in a run's snapshot, and those that a client sends back as history."""

from collections.abc import Iterator, Sequence
from typing import Any

from evald.formats.ag_ui_events import RunEvents
from evald.formats.ag_ui_marks import mark_outcome
from evald.formats.calls import arguments_in, tool_result
from evald.formats.history import holds_input
from evald.formats.shapes import as_text, content_text, mapping, mappings, text
from evald.formats.streamed_turn import StreamedCall, StreamedText
from evald.records.transcript import PendingTurn

Entry = StreamedText | StreamedCall


def _own_messages(snapshot: Sequence[dict[str, Any]], turn: PendingTurn | None) -> Sequence[dict[str, Any]]:
    """The messages after the turn's input. A snapshot has the whole conversation, and may be from before the run."""
    users = [index for index, message in enumerate(snapshot) if message.get("role") == "user"]
    if turn is None:
        return snapshot[users[-1] :] if users else snapshot
    if not turn.earlier:
        return snapshot
    if len(users) > len(turn.earlier):
        return snapshot[users[len(turn.earlier)] :]
    last_input = content_text(snapshot[users[-1]].get("content")) if users else ""
    is_trimmed = holds_input(last_input, turn.input) and turn.earlier[-1].input != turn.input
    return snapshot[users[-1] :] if is_trimmed else ()


def _snapshot_entries(run: RunEvents, messages: Sequence[dict[str, Any]]) -> Iterator[Entry]:
    """The texts and calls of the messages. Those that were streamed are the same objects, with any new marks."""
    texts = {entry.text.strip(): entry for entry in run.turn.entries if isinstance(entry, StreamedText)}
    for message in messages:
        message_id = as_text(message.get("id"))
        if message.get("role") == "assistant":
            if said := content_text(message.get("content")):
                yield texts.get(said.strip()) or StreamedText(message_id, [said])
            for item in mappings(message.get("toolCalls"), "`toolCalls`"):
                function = mapping(item.get("function"), "a call's `function`")
                name = text(function.get("name"), "a tool call's name")
                call = StreamedCall(as_text(item.get("id")), name, member=run.member_of(message), message_id=message_id)
                call = run.turn.calls.setdefault(call.id, call)
                call.repair_arguments(arguments_in(function))
                yield call
        elif message.get("role") == "tool":
            result = tool_result(message, message.get("toolCallId"), message.get("content"))
            if ended := run.turn.add_result(result):
                ended.result_id = message_id
                mark_outcome(ended, message.get("encryptedValue"))


def merge_snapshot(run: RunEvents, turn: PendingTurn | None) -> None:
    """Add what only the run's last snapshot of messages shows, each before the next thing that was streamed."""
    streamed = run.turn.entries
    before: dict[Entry, list[Entry]] = {entry: [] for entry in streamed}
    in_snapshot = dict.fromkeys(_snapshot_entries(run, _own_messages(run.snapshot, turn)))
    missing: list[Entry] = []
    for entry in in_snapshot:
        if entry in before:
            before[entry] = missing
            missing = []
        else:
            missing.append(entry)
    # The snapshot may have come before the answer was streamed.
    if streamed and isinstance(streamed[-1], StreamedText) and streamed[-1] not in in_snapshot:
        before[streamed[-1]] = missing
        missing = []
    run.turn.entries = [each for entry in streamed for each in (*before[entry], entry)] + missing


def history_of(entries: Sequence[Entry], spare_id: str) -> list[dict[str, Any]]:
    """A turn's messages under the server's own ids, by which a server that keeps the thread knows them again."""
    messages: list[dict[str, Any]] = []
    used_ids: set[str] = set()
    assistants: dict[str | None, dict[str, Any]] = {}

    def add(id: str | None, **keys: Any) -> dict[str, Any]:
        free_id = id if id and id not in used_ids else f"{spare_id}-{len(messages)}"
        used_ids.add(free_id)
        messages.append({"id": free_id, **keys})
        return messages[-1]

    for entry in entries:
        if isinstance(entry, StreamedText):
            assistants = {entry.id: add(entry.id, role="assistant", content=entry.text)}
        # A call with no result would make the model's provider refuse the request.
        elif entry.has_ended and not entry.member:
            if entry.message_id not in assistants:
                assistants = {entry.message_id: add(entry.message_id, role="assistant")}
            function = {"name": entry.name, "arguments": "".join(entry.pieces) or "{}"}
            calls = assistants[entry.message_id].setdefault("toolCalls", [])
            calls.append({"id": entry.id, "type": "function", "function": function})
            result = add(entry.result_id, role="tool", toolCallId=entry.id, content=as_text(entry.result))
            if entry.status != "ok":
                result["error"] = result["content"]
    return messages
