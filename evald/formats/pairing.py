"""Pairs calls with their results."""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace

from evald.formats.steps import Result
from evald.records.transcript import ToolCall

# ("id", the call's id), ("name", its tool), or ("none", "") for a result that has neither.
Link = tuple[str, str]


def is_waiting(call: ToolCall) -> bool:
    """Whether the call has yet to run."""
    return call.status in ("requested", "paused")


def _link_of(result: Result) -> Link:
    if result.id is not None:
        return "id", result.id
    return ("name", result.name) if result.name else ("none", "")


def _with_result(call: ToolCall, result: Result) -> ToolCall:
    status = result.status if is_waiting(call) else call.status
    if status == "ok" and not isinstance(call.arguments, dict):
        status = "error"
    return replace(call, status=status, result=result.content)


class CallLog:
    """A turn's calls in the order of their requests. Each stays `requested` until a result names it.

    `carried_over` are calls of the turn before. One that was waiting then, and gets its result now, is added.
    """

    def __init__(self, carried_over: Iterable[ToolCall] = ()) -> None:
        self.all: list[ToolCall] = []
        self._carried_over = {call.id: call for call in carried_over if call.id and is_waiting(call)}
        self._unanswered: set[int] = set()
        self._queues: dict[Link, deque[int]] = {}
        self._message_start = 0

    def start_message(self) -> None:
        """Note that the calls from here on are those of a new message."""
        self._message_start = len(self.all)

    def add(self, call: ToolCall) -> None:
        """Add a call, with or without its result."""
        index = len(self.all)
        self.all.append(call)
        if call.status == "ok":
            return
        self._unanswered.add(index)
        for link in (("name", call.name), ("none", "") if call.id is None else ("id", call.id)):
            queue = self._queues.setdefault(link, deque())
            # Some servers number the calls of each message from 0. A result is then for the latest message.
            if queue and queue[-1] < self._message_start:
                queue.clear()
            queue.append(index)

    def answer(self, result: Result) -> bool:
        """Give the result to the first call that it names and that has none. Returns whether there is one."""
        queue = self._queues.get(_link_of(result), deque())
        while queue and queue[0] not in self._unanswered:
            queue.popleft()
        if queue:
            index = queue[0]
            self.all[index] = _with_result(self.all[index], result)
            if not is_waiting(self.all[index]):
                self._unanswered.remove(index)
            return True
        if result.id in self._carried_over:
            self.all.append(_with_result(self._carried_over.pop(result.id), result))
            return True
        return False

    def pause(self, waiting: Iterable[ToolCall] | None) -> None:
        """Mark the calls that a pause waits for, and add those that aren't here. None means all without a result."""
        requested = [index for index, call in enumerate(self.all) if call.status == "requested"]
        if waiting is None:
            chosen = requested
        else:
            by_request: dict[tuple[str, str], deque[int]] = {}
            for index in requested:
                by_request.setdefault((self.all[index].name, repr(self.all[index].arguments)), deque()).append(index)
            chosen = []
            for call in waiting:
                if indexes := by_request.get((call.name, repr(call.arguments))):
                    chosen.append(indexes.popleft())
                else:
                    self.all.append(call)
        for index in chosen:
            self.all[index] = replace(self.all[index], status="paused")
