import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evald.errors import NoVerdict
from evald.formats import FORMATS, read_reply
from evald.records.transcript import join_turns
from evald.transport.replies import parse_reply
from evald.transport.streams import Event, EventStream
from tests.formats import samples as s
from tests.formats.damage import damaged, json_values
from tests.formats.exchanges import WIRE_EXCHANGES


def agno_run(tool, **more):
    return {
        "agent_id": "a",
        "status": "COMPLETED",
        "content": "done",
        "metrics": {"input_tokens": 1},
        "messages": [s.chat_says(None, s.chat_call(name=tool)), s.chat_result()],
        "tools": [{"tool_call_id": "c1", "tool_name": tool, "tool_args": {"member_id": "a"}, "result": "1"}],
        **more,
    }


WHOLE = {name: [s.conversation(name, "c1")] for name in s.FORMATS}
WHOLE["openai"].append(s.chat_completion(s.chat_says("hi", s.chat_call())))
WHOLE["anthropic"].append(s.claude_says("hi", s.claude_call()))
WHOLE["agno"] = [agno_run("delegate_task_to_member", member_responses=[agno_run("t")])]
WHOLE["upsonic"] = [
    {
        "status": "completed",
        "response": "1",
        "tool_calls": [{"tool_name": "t", "params": {}, "tool_result": {"func": 1}}],
    }
]
STREAMS = {name: exchange().events for name, exchange in WIRE_EXCHANGES.items() if exchange().events}
STREAMS["a2a stream"] = [{"result": {"task": s.a2a_task("working", says="On it.")}}, WIRE_EXCHANGES["a2a"]().reply]
STREAMS["ag_ui"].insert(0, {"type": "MESSAGES_SNAPSHOT", "messages": s.AG_UI_MESSAGES})
WHOLE |= {name: [events] for name, events in STREAMS.items()} | {"a2a": [WIRE_EXCHANGES["a2a"]().reply]}


@pytest.mark.parametrize("format", list(dict.fromkeys([*FORMATS, *STREAMS])))
@given(data=st.data())
def test_any_reply_gives_a_transcript_that_can_be_stored_or_no_verdict(format, data):
    reply = data.draw(damaged(WHOLE[format]) | json_values)
    if format in STREAMS and isinstance(reply, list):
        reply = EventStream([Event(data) for data in reply])
    try:
        transcript = read_reply(format.removesuffix(" stream"), reply)
    except NoVerdict as error:
        assert str(error).encode()
    else:
        assert isinstance(transcript.output, str)
        stored = join_turns([transcript, transcript]).sanitized().to_json()
        assert json.dumps(stored, allow_nan=False, ensure_ascii=False).encode()


@given(st.binary() | st.sampled_from([b"9" * 5000, b"[" * 100_000, b'"\xff"', b"1e999"]))
def test_any_bytes_give_a_value_or_no_verdict(body):
    with pytest.raises(NoVerdict, match="the reply"):
        read_reply("langgraph", parse_reply(body))
