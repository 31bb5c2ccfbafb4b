import pytest

from evald.records.transcript import Transcript, Usage, join_turns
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
