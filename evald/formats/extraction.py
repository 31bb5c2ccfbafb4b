"""Reads a reply of any shape, or a stream of any events, by the paths in `extract`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from evald.errors import NoVerdict
from evald.formats.base import build
from evald.formats.builder import Reading, collect_steps
from evald.formats.calls import arguments_in, marked_status, tool_call
from evald.formats.endings import STOP_KEYS, failure_steps, status_steps, stop_steps
from evald.formats.events import damaged_event, error_text, has_failed, is_error_event, is_heartbeat, kind_of
from evald.formats.extract import Extract
from evald.formats.history import without_repeated_ids
from evald.formats.run_errors import run_failure
from evald.formats.shapes import WrongShape, as_text, mapping, optional_mapping, optional_text
from evald.formats.steps import Answer, Failure, HiddenCalls, NoAnswer, Step, Totals
from evald.formats.usage import usage_of
from evald.records.transcript import PendingTurn, ToolCall
from evald.redact import one_line, preview
from evald.transport.streams import DONE, Event, EventStream, broke_off

NAME_KEYS = ("name", "tool", "tool_name", "toolName")
END_KEYS = frozenset({*STOP_KEYS, "done"})
NO_PATH_FOR_CALLS = HiddenCalls("`extract` has no `tool_calls`", is_by_design=True)
# A misspelt path finds nothing too, so that can't mean "no calls".
NO_CALLS_FOUND = HiddenCalls("`extract.tool_calls` finds nothing (end it with || `[]` if that means no calls)")
OWN_STATUS = "If that isn't the status of the run, set `extract.status`"
TOOL_EVENT = re.compile("tool|function.?call", re.IGNORECASE)
FAILURE_WORD = re.compile("error|fail|exception|denied|reject", re.IGNORECASE)
RECENT_CALLS = 100
CLOSING_EVENTS = ("done", "end", "close", "complete", "finish", "stop")


def _call_items(found: Any) -> Iterator[dict[str, Any]]:
    """Each call that a path found, without the nulls that JMESPath gives for missing keys."""
    for item in found if isinstance(found, list) else [found]:
        item = {"name": item} if isinstance(item, str) else mapping(item, "a call that `tool_calls` finds")
        if isinstance(item.get("function"), dict):
            item = item | item["function"]
        yield {key: value for key, value in item.items() if value is not None}


def _name_in(item: dict[str, Any]) -> Any:
    return next((item[key] for key in NAME_KEYS if key in item), None)


def _call(item: dict[str, Any]) -> ToolCall:
    result = next((item[key] for key in ("result", "output", "error") if key in item), None)
    call = tool_call(_name_in(item), arguments_in(item), marked_status(item) or "ok", id=item.get("id"), result=result)
    return replace(call, member=optional_text(item.get("member"), "a call's `member`"))


def _is_same_call(known: dict[str, Any], item: dict[str, Any]) -> bool:
    """Some services give several calls one id, so their names and arguments must agree too."""
    pairs = [(read(known), read(item)) for read in (_name_in, arguments_in)]
    return all(old is None or new is None or old == new for old, new in pairs)


def _stop_holder(value: Any) -> dict[str, Any] | None:
    """The object that has a place for a stop reason, at the top or where model providers keep one."""
    if not isinstance(value, dict):
        return None
    inner = [value.get(key) for key in ("choices", "candidates", "delta")]
    holders = [each[0] if isinstance(each, list) and each else each for each in inner]
    return next((each for each in (*holders, value) if isinstance(each, dict) and each.keys() & END_KEYS), None)


def _has_stopped(holder: dict[str, Any]) -> bool:
    return any(holder.get(key) for key in END_KEYS)


def _nothing_found(extract: Extract, sample: str) -> NoAnswer:
    return NoAnswer(WrongShape(f"`output: {one_line(extract.output, 80)}` finds nothing in {sample}"))


def _with_runs_status(extract: Extract, holder: dict[str, Any]) -> dict[str, Any]:
    return holder | {"status": extract.find("status", holder)} if extract.status else holder


def _status_steps(holder: dict[str, Any]) -> Iterator[Step]:
    for step in status_steps(holder):
        yield Failure(NoVerdict(f"{step.error}. {OWN_STATUS}")) if isinstance(step, Failure) else step


def _json_steps(extract: Extract, reply: Any) -> Iterator[Step]:
    top = _with_runs_status(extract, reply if isinstance(reply, dict) else {})
    yield from failure_steps(top)
    calls = extract.find("tool_calls", reply)
    if calls is None:
        yield NO_CALLS_FOUND if extract.tool_calls else NO_PATH_FOR_CALLS
    else:
        yield from map(_call, _call_items(calls))
    output = extract.find("output", reply)
    yield _nothing_found(extract, preview(reply, 200)) if output in (None, []) else Answer(as_text(output))
    yield from stop_steps(_stop_holder(reply) or {})
    yield from _status_steps(top)
    yield Totals(optional_text(extract.find("model", reply), "`model`"), usage_of(extract.find("usage", reply)))


class _Findings:
    """What the paths find in the events of one stream."""

    def __init__(self, extract: Extract) -> None:
        self._extract = extract
        self.texts: list[str] = []
        self.calls: list[dict[str, Any]] = []
        self.shows_calls = False
        self.model: Any = None
        self.usage: dict[str, Any] = {}
        self.stop_holder: dict[str, Any] | None = None
        self.is_closed = False
        self.failure: Failure | None = None
        # Events that are named for tools, in which `tool_calls` finds nothing.
        self.unread: list[Event] = []
        self._calls_by_id: dict[str, dict[str, Any]] = {}

    def _find(self, key: str, event: Event) -> Any:
        data = event.data
        if event.name and isinstance(data, dict):
            data = {"event": event.name} | data
        elif event.name and not (key == "output" and self._extract.takes_text):
            data = {"event": event.name, "data": data}
        elif event.name and event.name.lower() in CLOSING_EVENTS:
            return None
        found = self._extract.find(key, data)
        # `type == 'token' && text` is false for the other events.
        return None if found is False else found

    def add_calls(self, event: Event) -> bool:
        """Take the event's calls, and return whether it has any. A later event may add to one under its id."""
        found = self._find("tool_calls", event)
        items = [] if found is None else [item for item in _call_items(found) if item]
        self.shows_calls = self.shows_calls or bool(items) or found == []
        for item in items:
            known = self._calls_by_id.get(as_text(item["id"])) if item.get("id") else None
            if known and _is_same_call(known, item):
                known.update(item)
            else:
                self.calls.append(item)
                self._calls_by_id[as_text(item.get("id"))] = item
        return bool(items)

    def names_a_call(self, event: Event) -> dict[str, Any] | None:
        """The latest call whose id or name the event has."""
        data = event.data if isinstance(event.data, dict) else {}
        values = {as_text(value) for value in data.values() if isinstance(value, str | int)}
        by_id = (self._calls_by_id[value] for value in values if value and value in self._calls_by_id)
        by_name = (call for call in reversed(self.calls[-RECENT_CALLS:]) if as_text(_name_in(call)) in values)
        return next(by_id, None) or next(by_name, None)

    def _add_unread(self, event: Event) -> None:
        self.unread.append(event)
        if self.calls and FAILURE_WORD.search(kind_of(event)):
            (self.names_a_call(event) or self.calls[-1])["error"] = error_text(event)

    def _failure_in(self, event: Event, *, has_calls: bool, has_text: bool) -> Failure | None:
        is_about_a_tool = has_calls or (not self._extract.tool_calls and "tool" in kind_of(event).lower())
        if is_error_event(event) or (has_failed(event) and not is_about_a_tool):
            return run_failure(error_text(event))
        if isinstance(event.data, str) and event.data.lstrip().startswith("{") and not has_text:
            return damaged_event(event)
        return None

    def add(self, event: Event) -> None:
        """Apply each path to the next event."""
        has_calls = self.add_calls(event)
        if self._extract.tool_calls and not has_calls and TOOL_EVENT.search(kind_of(event)):
            self._add_unread(event)
        output = self._find("output", event)
        pieces = [piece for piece in (output if isinstance(output, list) else [output]) if piece is not None]
        self.texts += map(as_text, pieces)
        self.failure = self.failure or self._failure_in(event, has_calls=has_calls, has_text=bool(pieces))
        self.model = self._find("model", event) or self.model
        usage = optional_mapping(self._find("usage", event), "`usage`")
        self.usage |= {key: count for key, count in usage.items() if count}
        holder = _stop_holder(event.data)
        # A last chunk with the usage may have a null where the one before it had the reason.
        if holder and (any(pieces) or _has_stopped(holder)):
            self.stop_holder = holder
        if self._extract.done != DONE and self._find("done", event):
            self.is_closed = True


def _missing_end(extract: Extract, stream: EventStream, found: _Findings) -> str | None:
    if extract.done:
        is_closed = stream.is_done if extract.done == DONE else found.is_closed
        return None if is_closed else f"its closing event, {one_line(extract.done, 80)}"
    holder = found.stop_holder
    if holder and not stream.is_done and not _has_stopped(holder):
        return "an event with its stop reason"
    return None


def _as_plain_tokens(events: Sequence[Event]) -> Sequence[Event]:
    """The events as they came, if some aren't JSON. Then a token such as `[1]` isn't JSON either."""
    if all(event.data != event.text for event in events):
        return events
    return [event if event.text is None or has_failed(event) else replace(event, data=event.text) for event in events]


def _stream_steps(extract: Extract, stream: EventStream) -> Iterator[Step]:
    found = _Findings(extract)
    if stream.fault:
        yield Failure(stream.fault)
        # Only the calls matter now, and the stream may be as long as the limits allow.
        for event in stream.events if extract.tool_calls else ():
            with suppress(WrongShape):
                found.add_calls(event)
        yield from map(_call, found.calls)
        return
    events = [event for event in stream.events if not (kind_of(event) and is_heartbeat(event))]
    for event in _as_plain_tokens(events) if extract.takes_text else events:
        try:
            found.add(event)
        except WrongShape as error:
            found.failure = found.failure or (run_failure(error_text(event)) if has_failed(event) else Failure(error))
    if found.failure:
        yield found.failure
    if missing := _missing_end(extract, stream, found):
        yield Failure(broke_off(f"before {missing}"))
    if not found.shows_calls:
        yield NO_CALLS_FOUND if extract.tool_calls else NO_PATH_FOR_CALLS
    if unknown := next((event for event in found.unread if not found.names_a_call(event)), None):
        yield HiddenCalls(f"`extract.tool_calls` finds no call in the event `{one_line(kind_of(unknown), 40)}`")
    yield from map(_call, found.calls)
    if found.texts:
        yield Answer("".join(found.texts))
    else:
        yield _nothing_found(extract, f"the stream's events: {preview([event.data for event in events[:5]], 200)}")
    yield from (stop for stop in stop_steps(found.stop_holder or {}) if stop.key in STOP_KEYS)
    if events and isinstance(last := events[-1].data, dict):
        last = _with_runs_status(extract, last)
        yield from _status_steps({"status": last.get("status"), "end_reason": last.get("end_reason")})
    yield Totals(optional_text(found.model, "`model`"), usage_of(found.usage))


def extract_reading(extract: Extract, reply: Any, turn: PendingTurn) -> Reading:
    """What a JSON value or an EventStream shows, as the answer to this turn."""
    read = _stream_steps if isinstance(reply, EventStream) else _json_steps
    steps = collect_steps(lambda: read(extract, reply))
    reading = build(without_repeated_ids(steps, turn), turn)
    if isinstance(reading.fault, WrongShape):
        fault = NoVerdict(f"the reply doesn't fit `extract`: {reading.fault}")
        return replace(reading, fault=fault, is_in_another_format=True)
    return reading
