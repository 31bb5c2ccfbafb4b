import pytest

from evald.records.transcript import InterimText, ToolCall, Transcript, Usage, join_turns
from tests.support.checks import verdict_of

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def verdict(text="Done.", usage=None, seconds=0, **keys):
    return verdict_of(keys, Transcript(text, usage=usage), seconds)


@pytest.mark.parametrize(
    ("checks", "good", "bad", "reason"),
    [
        ({"equals": 42}, "42\n", "420", 'should equal "42", but is "420"'),
        ({"contains": ["a", "b"]}, "b a", "a B", 'should contain "b"'),
        ({"not_contains": "sorry"}, "done", "so sorry", 'should not contain "sorry"'),
        ({"matches": r"(?i)^yes\b"}, "YES.", "eyes", "should match"),
        ({"json_schema": SCHEMA}, '{"n": 1}', '{"n": "1"}', "at $.n: '1' is not of type 'integer'"),
        ({"json_schema": {}}, "[]", "sure!", "isn't JSON"),
        ({"json_schema": {"type": "number"}}, "1.5", "NaN", "isn't JSON"),
    ],
    ids=str,
)
def test_each_output_check_passes_a_good_answer_and_says_what_is_wrong_with_a_bad_one(checks, good, bad, reason):
    assert verdict(good, output=checks).passed
    assert verdict(bad, output=checks).passed is False
    assert reason in verdict(bad, output=checks).reason


def test_a_schema_fetches_nothing(new_server):
    server = new_server({})

    assert verdict("{}", output={"json_schema": {"$ref": server.url}}).passed is None
    assert server.requests == []


def test_limits_on_time_and_tokens():
    assert verdict(usage=Usage(60, 40), seconds=2, max_seconds=2, max_tokens=100).passed
    assert verdict(seconds=2.5, max_seconds=2).reason == "took 2.5 s, over max_seconds of 2"
    assert verdict(usage=Usage(60, 41), max_tokens=100).reason == "used 101 tokens, over max_tokens of 100"


def test_max_tokens_gives_no_verdict_where_usage_is_not_shown():
    assert verdict(max_tokens=100).passed is None


def test_a_schema_pattern_is_checked_and_gives_up_like_any_other(monkeypatch):
    output = {"json_schema": {"items": {"pattern": "^(a|aa)+$"}}}
    assert [verdict(text, output=output).passed for text in ('["aa", 1]', '["b"]')] == [True, False]

    monkeypatch.setattr("evald.checks.json_schema.SCHEMA_SECONDS", 0.5)
    assert verdict(f'["{"a" * 80}b"]', output=output).passed is None


def test_a_conversation_with_a_turn_of_unknown_usage_cannot_pass_a_token_limit():
    joined = join_turns([Transcript("a"), Transcript("b", usage=Usage(1, 1))])

    assert verdict(usage=joined.usage, max_tokens=5).passed is None


@pytest.mark.parametrize(
    ("wanted", "written"),
    [
        ("café", "cafe\u0301"),
        ("cafe\u0301", "café"),
        ("10 km", "10\u202fkm"),
        ("demo:core", "demo:\u200bco\u00adre"),
        ('I can\'t say "no"', "I can’t say “no”"),
        ("I can’t", "I can't"),
        ("e-mail", "e\u2011mail"),
    ],
)
def test_every_text_rule_sees_through_characters_that_look_the_same(wanted, written):
    for rule in ("equals", "contains", "contains_any", "matches"):
        assert verdict(written, output={rule: wanted}).passed, rule
    for rule in ("not_contains", "not_matches"):
        assert verdict(written, output={rule: wanted}).passed is False, rule


@pytest.mark.parametrize("rule", [{"not_contains": "’"}, {"not_matches": "[‘’]"}, {"not_matches": r"n\u2019t"}])
def test_a_rule_about_odd_characters_means_those_characters(rule):
    assert verdict("I can't", output=rule).passed
    assert verdict("I can’t", output=rule).passed is False


def test_letter_case_matters_unless_it_is_ignored():
    rules = {"equals": "straße", "contains": "STRASS", "contains_any": ["x", "str"], "matches": "^stra"}

    for rule, wanted in rules.items():
        assert verdict("Strasse", output={rule: wanted}).passed is False
        assert verdict("Strasse", output={rule: wanted, "ignore_case": True}).passed
    assert verdict("Strasse", output={"not_matches": "^stra", "ignore_case": True}).passed is False


def test_each_list_of_contains_any_needs_one_text():
    rules = {"contains_any": [["a", "b"], ["c"]]}

    assert verdict("b c", output=rules).passed
    assert verdict("a b", output=rules).reason == 'the output should contain one of ["c"], but is "a b"'


@pytest.mark.parametrize("blank", ["", " \n", "\u200b\u00a0"])
@pytest.mark.parametrize("rules", [{"not_contains": "x"}, {"matches": ".*"}, {"equals": ""}])
def test_a_blank_answer_passes_no_output_check(blank, rules):
    found = verdict_of({"output": rules}, Transcript(blank, [ToolCall("t", {})]))

    assert (found.passed, found.reason) == (False, "the answer is blank")


def test_words_beside_a_last_call_are_no_answer():
    assert verdict_of({"output": {"not_contains": "x"}}, Transcript("Looking.", ends="unanswered")).passed is False


def test_banned_texts_are_looked_for_in_all_that_was_shown_and_not_in_reasoning():
    first = Transcript("One moment.", interim_texts=[InterimText("Card 4111")], reasoning="secret")
    conversation = join_turns([first, Transcript("Done.")])

    assert verdict_of({"output": {"not_contains": "secret"}}, conversation).passed
    assert verdict_of({"output": {"contains": "moment"}}, conversation).passed is False
    reason = verdict_of({"output": {"not_matches": r"\d{4}"}}, conversation).reason
    assert reason == r'a text before the answer in turn 1 should not match "\\d{4}"'


@pytest.mark.parametrize("keys", [{"max_seconds": 5}, {"forbidden_tool_calls": ["delete"]}])
def test_an_agent_that_said_and_did_nothing_passes_no_case(keys):
    assert verdict_of(keys, Transcript("", [])).passed is False
    assert verdict_of(keys, Transcript("")).passed is None
    assert verdict_of(keys, Transcript("", [ToolCall("t", {})])).passed
