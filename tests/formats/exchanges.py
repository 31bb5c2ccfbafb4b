"""One valid reply in every format, with its parts named so that a test can change them."""

from dataclasses import dataclass

from evald.formats import read_turn
from evald.records.transcript import PendingTurn
from evald.transport.streams import Event, EventStream
from tests.formats import samples as s

INPUT = "10!?"


@dataclass
class Exchange:
    """The agent says "Let me see.", calls factorial cleanly, and answers "done"."""

    format: str
    # In a stream, the event that would report a failed run.
    reply: dict
    # What holds the call's arguments, and under which key.
    call: dict
    arguments_key: str
    # What would hold a mark of the call's failure.
    result: dict
    # What holds the answer, and under which key.
    answer: dict
    answer_key: str
    # What would hold the stop reason.
    stop: dict
    # Each usage, as its holder and key.
    usages: list
    # The list of a message's parts, in a format that has them.
    parts: list | None = None
    # The data of a streamed reply's events.
    events: list | None = None
    # The checks of test_damaged_replies.py that the format has no evidence for.
    cannot_show: frozenset = frozenset()

    def say(self, text):
        self.answer[self.answer_key] = text
        return self

    def read(self, turn=None):
        reply = self.reply if self.events is None else EventStream([Event(data) for data in self.events])
        return read_turn(self.format, reply, turn or PendingTurn(INPUT))


def _usage():
    return {"input_tokens": 7, "output_tokens": 3}


def _evald():
    call = {"name": "factorial", "arguments": {"n": 10}, "result": "3628800"}
    reply = {"output": "done", "interim_texts": ["Let me see."], "tool_calls": [call], "usage": _usage()}
    return Exchange("evald", reply, call, "arguments", call, reply, "output", reply, [(reply, "usage")])


def _openai():
    asks = s.chat_says("Let me see.", s.chat_call())
    result = s.chat_result()
    last = {"role": "assistant", "content": [{"type": "text", "text": "done"}]}
    reply = {"messages": [{"role": "user", "content": INPUT}, asks, result, last], "usage": _usage()}
    call = asks["tool_calls"][0]["function"]
    parts = last["content"]
    return Exchange("openai", reply, call, "arguments", result, parts[0], "text", last, [(reply, "usage")], parts)


def _responses():
    commentary = s.response_says("Let me see.", phase="commentary")
    reply = s.response(commentary, s.response_call(), s.response_result(), s.response_says("done"))
    items = reply["output"]
    answer = items[3]["content"][0]
    return Exchange(
        "responses", reply, items[1], "arguments", items[2], answer, "text", reply, [(reply, "usage")], items
    )


def _anthropic():
    reply = s.conversation("anthropic", "c1")
    _, asks, result, last = reply["messages"]
    usages = [(asks, "usage"), (last, "usage")]
    parts = last["content"]
    call = asks["content"][1]
    return Exchange("anthropic", reply, call, "input", result["content"][0], parts[0], "text", last, usages, parts)


def _langgraph():
    asks = s.graph_call() | {"content": "Let me see."}
    result = s.graph_result()
    last = s.graph_says([{"type": "text", "text": "done"}])
    reply = {"messages": [{"type": "human", "content": INPUT}, asks, result, last]}
    usages = [(asks, "usage_metadata"), (last, "usage_metadata")]
    parts = last["content"]
    stop = last["response_metadata"]
    return Exchange("langgraph", reply, asks["tool_calls"][0], "args", result, parts[0], "text", stop, usages, parts)


def _agno():
    call = {"tool_call_id": "c1", "tool_name": "factorial", "tool_args": {"n": 10}, "result": "3628800"}
    asks = s.chat_says("Let me see.", s.chat_call()) | {"metrics": _usage()}
    last = s.chat_says("done") | {"metrics": _usage()}
    reply = {
        "run_id": "r",
        "status": "COMPLETED",
        "content": "done",
        "messages": [{"role": "user", "content": INPUT}, asks, s.chat_result(), last],
        "tools": [call],
        "metrics": {"input_tokens": 14, "output_tokens": 6},
    }
    return Exchange("agno", reply, call, "tool_args", call, reply, "content", reply, [(reply, "metrics")])


def _upsonic():
    call = {"tool_name": "factorial", "params": {"n": 10}, "tool_result": {"func": "3628800"}}
    reply = {"status": "completed", "response": "done", "interim_texts": ["Let me see."], "tool_calls": [call]}
    reply["usage"] = _usage()
    return Exchange("upsonic", reply, call, "params", call, reply, "response", reply, [(reply, "usage")])


EXCHANGES = {
    "evald": _evald,
    "openai": _openai,
    "responses": _responses,
    "anthropic": _anthropic,
    "langgraph": _langgraph,
    "agno": _agno,
    "upsonic": _upsonic,
}


def _streamed(format, events, result, answer, answer_key, stop, usages, **more):
    failure = {"type": "ping"}
    events.insert(-1, failure)
    return Exchange(format, failure, {}, "", result, answer, answer_key, stop, usages, events, events, **more)


def _ag_ui():
    result = s.ag_ui_result()
    answer = s.ag_ui_says("done", "m2")
    finished = s.ag_ui_finished(usage=[_usage()])
    events = [*s.ag_ui_says("Let me see."), *s.ag_ui_call(), result, *answer, finished]
    return _streamed("ag_ui", events, result, answer[1], "delta", finished, [(finished["usage"], 0)])


def _vercel():
    result = s.vercel_result()
    answer = s.vercel_says("done")
    finish = {"type": "finish"}
    events = [{"type": "start"}, *s.vercel_says("Let me see."), s.vercel_call(), result, *answer, finish]
    return _streamed("vercel", events, result, answer[2], "delta", finish, [], cannot_show=frozenset({"tokens"}))


def _a2a():
    task = s.a2a_task("completed", "done")
    part = task["artifacts"][0]["parts"][0]
    reply = {"jsonrpc": "2.0", "id": "1", "result": {"task": task}}
    unseen = frozenset({"expected", "forbidden", "tokens"})
    return Exchange("a2a", reply, {}, "", {}, part, "text", task["status"], [], cannot_show=unseen)


def _openai_stream():
    call = {"index": 0, "id": "c1", "function": {"name": "factorial", "arguments": '{"n": 10}'}}
    asks = s.chat_chunk({"content": "Let me see.", "tool_calls": [call]}, "tool_calls") | {"usage": _usage()}
    result = s.chat_result()
    answer = {"content": "done"}
    last = s.chat_chunk({}, "stop") | {"usage": _usage()}
    events = [asks, s.chat_chunk(result), s.chat_chunk(answer), last]
    return _streamed(
        "openai", events, result, answer, "content", last["choices"][0], [(asks, "usage"), (last, "usage")]
    )


def _responses_stream():
    whole = _responses()
    events = s.response_events(whole.reply)
    return _streamed("responses", events, whole.result, whole.answer, "text", whole.stop, whole.usages)


def _anthropic_stream():
    result = {"type": "mcp_tool_result", "tool_use_id": "c1", "content": "3628800"}
    events = s.claude_events(s.claude_says("Let me see.", s.claude_call(), stop_reason="tool_use"))
    last = s.claude_events(s.claude_says("done"))
    last.insert(1, {"type": "content_block_start", "index": 9, "content_block": result})
    answer = last[3]["delta"]
    usages = [(events[0]["message"], "usage"), (last[0]["message"], "usage")]
    for each in (events, last):
        each[0]["message"]["usage"] = each[-2].pop("usage") | {"input_tokens": 7}
    return _streamed("anthropic", events + last, result, answer, "text", last[-2]["delta"], usages)


# These don't have all that the tests of the shared rules change.
WIRE_EXCHANGES = {
    "ag_ui": _ag_ui,
    "vercel": _vercel,
    "a2a": _a2a,
    "openai stream": _openai_stream,
    "responses stream": _responses_stream,
    "anthropic stream": _anthropic_stream,
}
