"""A reply may repeat the conversation so far. Each turn gets only what is its own."""

from dataclasses import replace

import pytest

from evald.errors import NoVerdict
from evald.formats import read_turn
from evald.records.transcript import PendingTurn
from tests.formats import samples as s
from tests.targets.asking import calls_of

# What the user says, the agent says, a call and its result, in each format that has a list of messages.
WRITERS = {
    "openai": {
        "U": lambda text: {"role": "user", "content": text},
        "A": s.chat_says,
        "C": lambda key: s.chat_says(None, s.chat_call(key)),
        "R": s.chat_result,
    },
    "responses": {
        "U": lambda text: {"role": "user", "content": text},
        "A": lambda text: s.wire(s.response_says(text)),
        "C": lambda key: s.wire(s.response_call(key)),
        "R": lambda key: s.wire(s.response_result(key)),
    },
    "anthropic": {
        "U": lambda text: {"role": "user", "content": text},
        "A": s.claude_says,
        "C": lambda key: s.claude_says(s.claude_call(key), stop_reason="tool_use"),
        "R": s.claude_result,
    },
    "langgraph": {
        "U": lambda text: {"type": "human", "content": text},
        "A": s.graph_says,
        "C": s.graph_call,
        "R": s.graph_result,
    },
}
pytestmark = pytest.mark.parametrize("format", WRITERS)

FIRST = "U pay|C 1|R 1|A Paid."
BARE = "C 1|R 1|A Paid."


def last_turn(format, *exchanges):
    turns = []
    for said, script in exchanges:
        items = [WRITERS[format][step[0]](step[2:]) for step in script.split("|")]
        reply = {"output" if format == "responses" else "messages": items}
        turns.append(replace(read_turn(format, reply, PendingTurn(said, tuple(turns))), input=said))
    return turns[-1]


LATER_TURNS = {
    "whole history": (FIRST, "again", f"{FIRST}|U again|C 2|R 2|A Yes.", ["2"], ["Yes."]),
    "no history": (FIRST, "again", "U again|C 2|R 2|A Yes.", ["2"], ["Yes."]),
    "trimmed": (FIRST, "again", "R 1|A Paid.|U again|A Yes.", [], ["Yes."]),
    "summarised": (FIRST, "again", "U They may ask again|A Paid.|U Q: again|A Yes.", [], ["Yes."]),
    "wrapped input": ("U Q: pay|A Paid.", "again", "U Q: pay|A Paid.|U Q: again|A Yes.", [], ["Yes."]),
    "reworded input": (FIRST, "again", f"{FIRST}|U once more|C 2|R 2|A Yes.", ["2"], ["Yes."]),
    "reworded both": (FIRST, "again", "U pay|C 1|R 1|A Done.|U once more|A Yes.", [], ["Yes."]),
    "a graph's own message": (FIRST, "again", f"{FIRST}|U again|C 2|R 2|A No.|U again|A Yes.", ["2"], ["No.", "Yes."]),
    "the same input": (FIRST, "pay", f"{FIRST}|{FIRST}", ["1"], ["Paid."]),
    "the same input, no history": (FIRST, "pay", FIRST, ["1"], ["Paid."]),
    "no user messages": (BARE, "again", f"{BARE}|C 2|R 2|A Yes.", ["2"], ["Yes."]),
    "an id used again": (BARE, "again", "C 1|R 1|A Yes.", ["1"], ["Yes."]),
    "an id used again, with history": (BARE, "again", f"{BARE}|{BARE}", ["1"], ["Paid."]),
    "the same reply": (BARE, "again", BARE, ["1"], ["Paid."]),
    "a call that waited": ("U pay|C 1", "yes", "U pay|C 1|R 1|A Paid.", ["1"], ["Paid."]),
    "a call that waited, before the input": ("U pay|C 1", "yes", "U pay|C 1|R 1|U yes|A Paid.", ["1"], ["Paid."]),
}


@pytest.mark.parametrize(("first", "input", "second", "ids", "texts"), LATER_TURNS.values(), ids=LATER_TURNS)
def test_a_later_turn_has_only_its_own_calls_and_texts(format, first, input, second, ids, texts):
    turn = last_turn(format, ("pay", first), (input, second))

    assert ([call.id for call in turn.tool_calls], turn.shown_texts) == (ids, texts)
    assert (calls_of(turn), turn.shows_all_calls) == (["factorial:ok"] * len(ids), True)
    if format in ("anthropic", "langgraph") and first != "U pay|C 1":
        assert turn.usage.total == 10 * (len(ids) + len(texts))


@pytest.mark.parametrize(
    "exchanges",
    [
        [("pay", "A Hello.|U Q: pay")],
        [("pay", f"{FIRST}|U pay")],
        [("pay", FIRST), ("again", f"{FIRST}|U again")],
        [("pay", FIRST), ("again", FIRST)],
        [("hi", "U hi|A Hello."), ("pay", f"U hi|A Hello.|{FIRST}"), ("pay", f"U hi|A Hello.|{FIRST}")],
    ],
)
def test_an_answer_to_an_earlier_input_is_an_error(format, exchanges):
    with pytest.raises(NoVerdict, match="no answer to this input"):
        last_turn(format, *exchanges)


def test_a_recorded_conversation_is_one_turn_and_may_end_on_the_users_words(format):
    turn = last_turn(format, ("go", f"{FIRST}|U thanks|A Bye.|U I must go now"))

    assert (calls_of(turn), turn.shown_texts, turn.ends) == (["factorial:ok"], ["Paid.", "Bye."], "answered")


def test_examples_before_the_first_input_are_not_the_agents_work(format):
    turn = last_turn(format, ("hi", f"{FIRST}|U hi|A Hello."))

    assert (turn.tool_calls, turn.shown_texts) == ([], ["Hello."])
