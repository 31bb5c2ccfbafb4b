"""Runs a graph for one turn, and makes a reply of where it got to."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, field
from typing import Any

from ..plain import to_plain
from .langgraph_messages import TurnMessages, is_message, requests_in, stop_reason, text_of
from .langgraph_state import ANSWER_KEYS, answer_in
from .recording import Recording
from .watching import paused

NO_ANSWER = {"ends": "unanswered", "end_reason": "the graph ended with no answer to this input"}


@dataclass
class GraphRun:
    """Where a graph got to in one turn."""

    state: Any = None
    # Those of this turn alone.
    messages: list[Any] = field(default_factory=list)
    # The keys of the state that nodes wrote.
    written: set[str] = field(default_factory=set)
    # None unless it paused. Empty at a breakpoint, such as `interrupt_before`.
    interrupts: list[Any] | None = None
    has_output_schema: bool = False

    def add(self, mode: str, chunk: Any) -> None:
        """Take the next piece of the graph's stream."""
        if mode == "values":
            is_pause_alone = isinstance(chunk, dict) and list(chunk) == ["__interrupt__"]
            self.state = self.state if is_pause_alone else chunk
            return
        for node, updates in chunk.items():
            if node == "__interrupt__":
                self.interrupts = [*(self.interrupts or ()), *updates]
            elif not node.startswith("__"):
                for update in updates if isinstance(updates, list) else [updates]:
                    self.written.update(update if isinstance(update, dict) else ())


async def _needs_thread(graph: Any, config: dict[str, Any]) -> bool:
    """Whether its checkpointer has no async methods, as `SqliteSaver` hasn't."""
    try:
        if graph.checkpointer:
            await graph.checkpointer.aget_tuple(config)
    except NotImplementedError:
        return True
    return False


async def run_graph(graph: Any, input: Any, config: dict[str, Any], context: Any) -> GraphRun:
    """Run it until it ends or pauses."""
    run = GraphRun()
    options = {"context": context, "stream_mode": ["values", "updates"], "output_keys": graph.output_channels}

    def run_in_thread() -> None:
        for mode, chunk in graph.stream(input, config, **options):
            run.add(mode, chunk)

    if await _needs_thread(graph, config):
        await asyncio.to_thread(run_in_thread)
    else:
        async for mode, chunk in graph.astream(input, config, **options):
            run.add(mode, chunk)
    return run


def _paused_reply(interrupts: list[Any], recording: Recording) -> dict[str, Any]:
    values = [getattr(interrupt, "value", interrupt) for interrupt in interrupts]
    # LangChain's approval middleware names the calls that wait. Any other pause holds up all of them.
    requests = [each for value in values if isinstance(value, dict) for each in value.get("action_requests") or ()]
    for waiting in recording.calls:
        if waiting.is_waiting and not requests:
            recording.finish(waiting, "paused")
    for request in requests:
        call = next((each for each in recording.calls if each.is_waiting and each.name == request["name"]), None)
        if call is None:
            # It is a sub-agent's, whose own messages aren't in the state.
            caller = next((each for each in recording.calls if each.has_begun and each.status == "paused"), None)
            call = recording.request(None, request["name"], request.get("args"), recording.member(None, caller))
        recording.finish(call, "paused")
    question = "\n".join(value for value in values if isinstance(value, str))
    return recording.reply(question, **paused(recording, f"at an interrupt: {to_plain(values)}" if values else ""))


def _answer(run: GraphRun, last: Any, structured: Any) -> Any:
    if is_message(last, "AIMessage") and not requests_in(last):
        return text_of(last) if structured is None or text_of(last).strip() else structured
    has_answer_key = not run.written.isdisjoint(ANSWER_KEYS)
    if is_message(last, "ToolMessage") and last.status == "success" and not has_answer_key:
        return last.content if structured is None else structured  # As a tool with `return_direct` ends it.
    has_other_value = bool(run.written - {"messages"}) or not isinstance(run.state, dict)
    if has_answer_key or (last is None and has_other_value):
        return answer_in(run.state, run.written, has_output_schema=run.has_output_schema)
    return None


def reply_for(run: GraphRun, recording: Recording) -> dict[str, Any]:
    """The reply for a run and what the hooks saw of it."""
    last = next((each for each in reversed(run.messages) if not is_message(each, "SystemMessage")), None)
    structured = run.state.get("structured_response") if isinstance(run.state, dict) else None
    messages = TurnMessages(recording)
    answer = _answer(run, last, structured) if run.interrupts is None else None
    answer_tool = messages.answer_tool(run.messages) if structured is not None and answer is not None else None
    messages.read(run.messages, answer=None if answer is None else last, answer_tool=answer_tool)
    if run.interrupts is not None:
        return _paused_reply(run.interrupts, recording)
    reason = stop_reason(last) if is_message(last, "AIMessage") else None
    said, models_reason = recording.last_said
    # A node may pass on the model's text without its message.
    if reason is None and (answer is None or (isinstance(answer, str) and said.strip() in answer)):
        reason = models_reason
    if answer is None:
        return recording.reply("", finish_reason=reason, **NO_ANSWER)
    return recording.reply(answer, finish_reason=reason)
