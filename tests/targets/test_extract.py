import itertools

import pytest

from evald.config.faults import ConfigError
from evald.errors import NoVerdict, Transient
from evald.records.transcript import Usage
from tests.support.workspace import case
from tests.targets.asking import ask, calls_of
from tests.targets.streams import DONE, broken, lines, sse, stalled, streamed


@pytest.fixture
def extracted(new_server):
    return lambda reply, **paths: ask({"type": "http", "url": new_server(reply).url, "extract": paths}, "hi")


def test_each_path_finds_its_part_of_a_json_reply(extracted):
    steps = [{"tool": "look", "in": {"n": 1}}, {"tool": "refund", "in": {}, "err": "declined"}]
    reply = [{"answer": "Done.", "steps": steps, "meta": {"llm": "m", "sent": 7, "got": 3}}]

    transcript = extracted(
        reply,
        output="[0].answer",
        tool_calls="[0].steps[].{name: tool, arguments: in, error: err}",
        model="[0].meta.llm",
        usage="[0].meta.{input_tokens: sent, output_tokens: got}",
    )

    assert (transcript.output, transcript.model, transcript.usage) == ("Done.", "m", Usage(7, 3))
    assert (calls_of(transcript), transcript.tool_calls[0].arguments) == (["look:ok", "refund:error"], {"n": 1})


@pytest.mark.parametrize("frame", [sse, lines])
def test_a_stream_has_its_texts_joined_and_its_calls_merged_by_id(extracted, frame):
    events = [
        {"type": "token", "text": "It is "},
        {"type": "thought", "text": "Hm."},
        {"type": "tool", "call": {"id": 1, "name": "look", "status": "running"}},
        {"type": "tool", "call": {"id": 1, "status": "failed"}},
        {"type": "tool", "call": {"id": 1, "name": "refund"}},
        {"type": "token", "text": "42.", "usage": {"input_tokens": 7}},
        {"type": "end", "usage": {"output_tokens": 3}},
    ]

    transcript = extracted(frame(*events), output="type == 'token' && text", tool_calls="call", usage="usage")

    assert (transcript.output, transcript.usage) == ("It is 42.", Usage(7, 3))
    assert (calls_of(transcript), transcript.shows_all_calls) == (["look:error", "refund:ok"], True)


def test_a_path_can_ask_for_an_events_name_or_take_plain_tokens(extracted):
    named = b'event: thought\ndata: {"t": "Hm."}\n\nevent: token\ndata: {"t": "Yes"}\n\n'

    assert extracted(named, output="event == 'token' && t").output == "Yes"
    assert extracted(b"data: It is\n\nevent: ping\ndata: 1\n\ndata:  42\n\n", output="@").output == "It is 42"


@pytest.mark.parametrize("reply", [{"text": "hi"}, sse({"text": "hi"}, DONE)], ids=["json", "stream"])
@pytest.mark.parametrize(
    ("path", "is_visible"), [(None, False), ("toools", False), ("toools[].{name: n}", False), ("tools || `[]`", True)]
)
def test_no_calls_are_claimed_only_where_the_path_finds_a_list(extracted, reply, path, is_visible):
    assert extracted(reply, output="text", tool_calls=path).shows_all_calls == is_visible


TEXT = {"text": "Refunds are free"}


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ({"answer": "hi"}, '`output: text` finds nothing in {"answer": "hi"}'),
        (sse({"delta": "hi"}, DONE), "finds nothing in the stream's events"),
        (TEXT | {"error": "quota"}, "quota"),
        (TEXT | {"finish_reason": "length"}, "finish_reason is length"),
        (TEXT | {"choices": [{"finish_reason": "length"}]}, "finish_reason is length"),
        (TEXT | {"calls": [{"nmae": "refund"}]}, "name should be text"),
        (sse(TEXT, {"error": "quota"}, DONE), "quota"),
        (sse(TEXT, {"type": "error", "message": "quota"}), "quota"),
        (sse(TEXT, b"event: error\ndata: quota\n\n"), "quota"),
        (sse(TEXT, b'data: {"text": " unl\n\n', DONE), "isn't valid JSON"),
        (sse(TEXT, {"finish_reason": "length"}, {"finish_reason": None}, DONE), "finish_reason is length"),
        (lines(TEXT, {"done": True, "done_reason": "length"}), "done_reason is length"),
        (lines(TEXT, {"status": "cancelled"}), "cancelled"),
    ],
)
def test_a_reply_with_no_whole_answer_is_an_error_that_is_not_retried(extracted, reply, words):
    with pytest.raises(NoVerdict, match=words) as raised:
        extracted(reply, output="text", tool_calls="calls")

    assert not isinstance(raised.value, Transient)


@pytest.mark.parametrize(
    ("reply", "done"),
    [
        (lambda: broken(sse(TEXT)), None),
        (lambda: broken(lines(TEXT)), None),
        (lambda: sse(TEXT, b'data: {"te'), None),
        (lambda: lines(TEXT | {"done": False}, TEXT | {"done": False}), None),
        (lambda: sse(TEXT | {"finish_reason": None}), None),
        (lambda: sse(TEXT), "[DONE]"),
        (lambda: sse(TEXT, DONE), "type == 'end'"),
    ],
)
def test_a_stream_that_breaks_off_is_a_transport_fault(extracted, reply, done):
    with pytest.raises(Transient, match="broke off"):
        extracted(reply(), output="text", done=done)


@pytest.mark.parametrize(("last", "done"), [(DONE, "[DONE]"), ({"type": "end"}, "type == 'end'")])
def test_a_stream_with_its_closing_event_is_whole(extracted, last, done):
    assert extracted(sse(TEXT, last), output="text", done=done).output == TEXT["text"]


def test_a_forbidden_call_fails_the_trial_however_the_stream_then_ends(workspace, new_server):
    start = sse(TEXT, {"tool": "refund"})
    endless = itertools.chain([start], itertools.repeat(b": " + b"x" * 2**20 + b"\n\n"))
    replies = {"reset": broken(start), "error": start + sse({"error": "boom"}), "endless": streamed(endless)}
    server = new_server(lambda request: replies.get(request.json["case"]) or streamed(stalled(server, start)))
    workspace.configure({"type": "http", "url": server.url, "extract": {"output": "text", "tool_calls": "tool"}})
    forbids = {"forbidden_tool_calls": ["refund"]}
    stalls = case("stalls", timeout_seconds=1, **forbids)
    workspace.suite([*(case(name, **forbids) for name in replies), stalls])

    ran = workspace.run()

    assert set(ran.statuses.values()) == {"fail"}
    assert "larger than the limit of 32 MB" in ran.cases["endless"]["reason"]
    assert "timed out" in ran.cases["stalls"]["reason"]
    assert len(server.requests) == 4


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"extract": {"output": "a..b"}}, "isn't valid JMESPath"),
        ({"extract": {"model": "m"}}, "output"),
        ({"extract": {"output": "a"}, "format": "openai"}, "both `format` and `extract`"),
    ],
)
def test_a_bad_extract_is_a_config_error(workspace, keys, words):
    workspace.configure({"type": "http", "url": "http://127.0.0.1/run", **keys})
    workspace.suite([case("a")])

    with pytest.raises(ConfigError, match=words):
        workspace.load()


@pytest.mark.parametrize("frame", [sse, lines])
def test_a_long_stream_is_read_whole(extracted, frame):
    assert extracted(frame({"text": "x" * 200}) * 6000, output="text").output == "x" * 200 * 6000


def test_plain_tokens_and_plain_bodies_are_the_answer_as_they_came(extracted):
    tokens = b"".join(b"data: " + token + b"\n\n" for token in (b"See", b' "this"', b" [1]", b" {", b"}"))

    assert extracted(tokens + b"event: done\ndata: end\n\n", output="@", done="event == 'done'").output == (
        'See "this" [1] {}'
    )
    assert extracted(b"It is\n42.", output="@").output == "It is\n42."


@pytest.mark.parametrize(
    ("event", "calls", "is_whole"),
    [
        ({"type": "tool_result", "tool": "look"}, ["look:ok"], True),
        ({"type": "tool_error", "tool": "look", "message": "down"}, ["look:error"], True),
        ({"type": "tool_call", "tool": "wipe"}, ["look:ok"], False),
    ],
)
def test_a_tools_event_that_the_path_misses_is_not_ignored(extracted, event, calls, is_whole):
    stream = sse({"type": "tool", "tool": "look"}, event, TEXT)

    transcript = extracted(stream, output="text", tool_calls="type == 'tool' && {name: tool} || `[]`")

    assert (calls_of(transcript), transcript.shows_all_calls) == (calls, is_whole)


def test_a_status_that_is_not_the_runs_can_be_set_aside(extracted):
    reply = TEXT | {"status": "cancelled"}

    with pytest.raises(NoVerdict, match=r"set `extract\.status`"):
        extracted(reply, output="text")
    assert extracted(reply, output="text", status="run_status").output == TEXT["text"]
