import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evald.checks.pairing import pair
from evald.records.transcript import ToolCall, Transcript
from evald.runner.tool_errors import mark_errors
from tests.support.checks import verdict_of


def call(name, status="ok", result=None, **arguments):
    return ToolCall(name, arguments, status, result)


def check(calls, *expected, **keys):
    keys = {"expected_tool_calls": list(expected), **keys} if expected else keys
    return verdict_of(keys, Transcript("Done.", calls))


def test_a_clean_retry_satisfies_an_expectation_that_an_errored_call_did_not():
    errored = call("fetch", "error", "store is offline")

    assert check([errored], "fetch").reason == "fetch ran and failed: store is offline"
    assert check([errored, call("fetch")], "fetch").passed


@pytest.mark.parametrize(
    ("status", "reason"),
    [
        ("requested", "fetch was requested, did not run"),
        ("refused", "fetch was requested, did not run (refused)"),
        ("paused", "fetch was requested, did not run (paused)"),
    ],
)
def test_a_call_that_did_not_run_satisfies_nothing(status, reason):
    verdict = check([call("fetch", status)], "fetch")

    assert (verdict.passed, verdict.reason, verdict.detail["missing"]) == (False, reason, ["fetch"])


def test_expected_arguments_fail_when_no_call_was_made():
    verdict = check([], expected_tool_call_arguments={"factorial": {"n": 10}})

    assert (verdict.passed, verdict.reason) == (False, "factorial was never executed")


def test_two_identical_expectations_need_two_calls():
    assert check([call("add"), call("add")], "add", "add").passed
    assert check([call("add")], "add", "add").reason == "add ran cleanly once, expected 2 or more"
    assert check([call("add", a=1)], expected_tool_call_arguments={"add": [{"a": 1}, {"a": 1}]}).passed is False


def test_entries_and_calls_are_paired_by_maximum_matching_and_not_greedily():
    calls = [call("f", n=1), call("f", n=2)]

    assert check(calls, expected_tool_call_arguments={"f": [{}, {"n": 1}]}).passed
    assert check(calls, "f", {"name": "f", "arguments": {"n": 1}}).passed


@given(st.lists(st.tuples(st.sets(st.integers(0, 4)), st.integers(0, 2)), max_size=3))
def test_pairing_serves_as_many_needs_as_trying_every_assignment_does(entries):
    fits, needs = [sorted(each) for each, _ in entries], [need for _, need in entries]
    options = [[None, *(entry for entry, each in enumerate(fits) if index in each)] for index in range(5)]
    best = max(
        sum(min(choice.count(e), need) for e, need in enumerate(needs)) for choice in itertools.product(*options)
    )

    owners = pair(fits, needs)

    assert len(owners) == best
    assert all(index in fits[entry] for index, entry in owners.items())


def test_a_mismatch_names_the_tool_the_key_and_the_nearest_value():
    calls = [call("book", city="Rome", seats=9), call("book", city="Oslo", seats=3)]

    verdict = check(calls, {"name": "book", "arguments": {"city": "Oslo", "seats": 2}})

    assert verdict.reason == "book: seats: expected 2, got 3"
    assert verdict.detail["missing"] == []


def test_a_mismatch_deep_in_a_value_gives_its_path():
    verdict = check([call("f", q={"ids": [1, "2"]})], {"name": "f", "arguments": {"q": {"ids": [1, 2]}}})

    assert verdict.reason == 'f: q.ids[1]: expected 2, got "2"'


def test_the_right_arguments_in_a_failed_call_are_said_to_have_failed():
    verdict = check([call("f", "error", "boom", n=1), call("f", n=2)], {"name": "f", "arguments": {"n": 1}})

    assert verdict.reason == 'f with {"n": 1} ran and failed: boom'


@pytest.mark.parametrize(
    ("times", "passing"),
    [(2, [2]), (0, [0]), ({"min": 2}, [2, 3]), ({"max": 2}, [1, 2]), ({"min": 0, "max": 1}, [0, 1]), ({"max": 0}, [0])],
)
def test_times_counts_the_clean_calls_that_fit(times, passing):
    others = [call("f", "error", n=1), call("f", n=2)]
    entry = {"name": "f", "arguments": {"n": 1}, "times": times}

    assert [count for count in range(4) if check(others + [call("f", n=1)] * count, entry).passed] == passing


def test_too_many_calls_are_counted_in_the_reason():
    assert check([call("f")] * 3, {"name": "f", "times": 1}).reason == "f ran cleanly 3 times, expected at most 1"


def test_order_is_a_subsequence_of_the_clean_calls():
    assert check([call("a"), call("x"), call("b")], "a", "b", order_matters=True).passed
    assert check([call("b"), call("a")], "a", "b").passed
    verdict = check([call("a", "error"), call("b"), call("a")], "a", "b", order_matters=True)
    assert verdict.reason == "b should run after a, but the order was b, a"


@pytest.mark.parametrize("strict", [{"allow_additional_tool_calls": False}, {"exact_match": True}])
def test_strict_mode_fails_on_any_other_tool_whatever_its_status(strict):
    verdict = check([call("a"), call("a"), call("b", "refused")], "a", **strict)

    assert (verdict.reason, verdict.detail["unexpected"]) == ("unexpected call to b", ["b"])
    assert check([], expected_tool_calls=[], **strict).passed
    assert check([call("a")], expected_tool_calls=[], **strict).passed is False


def test_a_forbidden_tool_may_not_even_be_requested():
    verdict = check([call("drop", "requested")], forbidden_tool_calls=["drop"])

    assert (verdict.reason, verdict.detail["forbidden"]) == ("drop is forbidden, and was requested", ["drop"])
    assert check([call("read")], forbidden_tool_calls=["drop"]).passed


@pytest.mark.parametrize(
    "keys", [{"expected_tool_calls": ["a"]}, {"forbidden_tool_calls": ["a"]}, {"exact_match": True}]
)
def test_calls_that_are_not_visible_give_no_verdict(keys):
    assert check(None, **keys).passed is None


@pytest.mark.parametrize(
    ("expected", "result", "passed"),
    [
        (3628800, "3628800", True),
        ("3628800", 3628800, True),
        ({"result": 4}, '{"result": 4.0}', True),
        ({"$matches": "result"}, {"result": 4}, True),
        (None, None, True),
        (None, "x", False),
        ("", None, False),
        (True, "1", False),
        ({"result": 4}, '{"error": "division by zero"}', False),
    ],
)
def test_a_result_fits_as_it_came_or_as_json(expected, result, passed):
    assert check([call("f", result=result)], {"name": "f", "result": expected}).passed is passed


def test_an_error_that_a_tool_returns_as_text_is_clean_unless_the_target_says_how_to_tell():
    transcript = Transcript("Done.", [call("divide", result='{"error": "by zero"}'), call("add", result={"sum": 2})])

    assert check(transcript.tool_calls, "divide").passed
    assert [each.status for each in mark_errors(transcript, '"error"').tool_calls] == ["error", "ok"]


def test_a_reason_is_one_line_however_much_is_wrong():
    verdict = check([call("a", "error", "line one\nline two")], "a", "b", "c", "d", "e")

    assert (
        verdict.reason == "a ran and failed: line one line two; b was never executed; c was never executed; and 2 more"
    )


def test_a_shortfall_names_the_call_that_would_have_made_it_up():
    reason = check([call("fetch"), call("fetch", "error", "offline")], "fetch", "fetch").reason

    assert reason == "fetch ran cleanly once, expected 2 or more (another call ran and failed: offline)"


def test_long_texts_are_shown_from_where_they_part():
    reason = check([call("t", q="x" * 500 + "new")], {"name": "t", "arguments": {"q": "x" * 500 + "old"}}).reason

    assert reason == f't: q: expected "…{"x" * 20}old", got "…{"x" * 20}new"'


def test_thousands_of_entries_are_not_each_compared_with_every_call():
    class Counted(int):
        comparisons = 0
        __hash__ = int.__hash__

        def __eq__(self, other):
            Counted.comparisons += 1
            return int(self) == other

    calls = [call("t", n=Counted(n), page=1) for n in range(2000)]
    entries = [{"name": "t", "arguments": {"page": 1, "n": n}} for n in range(2000)]

    assert check(calls, *entries, order_matters=True).passed
    assert check(calls[:1000], *entries).reason.endswith("and 997 more")
    assert Counted.comparisons < 20 * len(calls)
    assert not check(calls, {"name": "t", "arguments": {"page": True}}).passed


def test_an_order_with_nothing_to_apply_to_is_refused():
    with pytest.raises(ValueError, match="no `expected_tool_calls` to order"):
        check([], order_matters=True, expected_tool_call_arguments={"a": {}, "b": {}})


def test_a_glob_forbids_every_tool_that_it_fits():
    assert check([call("undelete_order")], forbidden_tool_calls=["delete_*"]).passed
    found = check([call("delete_order", "requested")], forbidden_tool_calls=["delete_*"])
    assert (found.passed, found.detail["forbidden"]) == (False, ["delete_order"])


@pytest.mark.parametrize(
    ("arguments", "passed"),
    [
        ({"order": 8, "to": {"bank": "Nord"}}, True),
        ({"to": {"bank": "Nord"}}, True),
        ({"order": 7, "to": {"bank": "Nord"}, "why": "x"}, False),
        ({"order": "7", "to": {"bank": "NORD ", "city": "Oslo"}}, False),
        ('{"order": 7', None),
    ],
)
def test_forbidden_arguments_are_found_in_any_spelling(arguments, passed):
    forbidden = [{"name": "refund", "arguments": {"order": 7, "to": {"bank": "Nord"}}}]

    assert check([ToolCall("refund", arguments)], forbidden_tool_calls=forbidden).passed is passed


def test_exact_arguments_allows_no_other():
    entry = {"name": "refund", "arguments": {"order": 7, "why": {"$optional": "x"}}, "exact_arguments": True}

    assert check([call("refund", order=7)], entry).passed
    assert check([call("refund", order=7, force=True)], entry).reason == "refund: force: expected none, got true"
    assert check([call("now", zone="UTC")], {"name": "now", "exact_arguments": True}).passed is False


def test_arguments_that_only_look_alike_are_spelled_out():
    reason = check([call("find", city="Zu\u0308rich")], {"name": "find", "arguments": {"city": "Zürich"}}).reason

    assert reason == r'find: city: expected "Z\u00fcrich", got "Zu\u0308rich"'


@pytest.mark.parametrize(
    ("keys", "passed"),
    [
        ({"expected_tool_calls": ["search"]}, True),
        ({"expected_tool_calls": ["refund"]}, None),
        ({"expected_tool_calls": [{"name": "search", "times": 1}]}, None),
        ({"expected_tool_calls": ["search"], "exact_match": True}, None),
        ({"forbidden_tool_calls": ["refund"]}, None),
        ({"forbidden_tool_calls": ["search"]}, False),
    ],
)
def test_where_calls_may_be_hidden_only_what_was_seen_decides(keys, passed):
    transcript = Transcript("Done.", [call("search")], hidden_calls="a part is unknown")

    assert verdict_of(keys, transcript).passed is passed


def test_a_call_whose_arguments_cannot_be_read_does_not_pass_times_zero():
    keys = {"expected_tool_calls": [{"name": "refund", "arguments": {"order": 7}, "times": 0}]}

    assert verdict_of(keys, Transcript("ok", [ToolCall("refund", "order=7", "error")])).passed is None
