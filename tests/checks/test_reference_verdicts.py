"""The tool check against Agno's and Upsonic's verdicts, and the Berkeley Function Calling Leaderboard's answers."""

import itertools
from dataclasses import replace

from evald.formats import read_reply
from evald.records.transcript import ToolCall, Transcript
from tests.support.checks import verdict_of
from tests.support.needs import reference_rows


def verdict_on(row):
    return verdict_of(row["expect"], read_reply("evald", {"output": "Done.", "tool_calls": row["calls"]}))


def test_every_verdict_that_the_libraries_agree_on_comes_out_the_same():
    rows = reference_rows("verdicts/agreed.jsonl")

    assert len(rows) >= 200
    for row in rows:
        verdict = verdict_on(row)
        found = [verdict.passed, *(sorted(verdict.detail.get(key, [])) for key in ("missing", "unexpected"))]
        assert found == [row["passed"], sorted(row["missing"]), sorted(row["unexpected"])], row["id"]


def test_what_passes_only_by_a_quirk_of_a_library_fails():
    rows = reference_rows("verdicts/stricter.jsonl")

    assert any(row["passed"] for row in rows)
    assert [row["id"] for row in rows if verdict_on(row).passed] == []


def as_matcher(accepted):
    """A list of accepted values, where "" means that the key may be left out."""
    options = [as_expected(value) for value in accepted if value != ""] or [""]
    return {"$optional": {"$any_of": options}} if "" in accepted else {"$any_of": options}


def as_expected(value):
    if isinstance(value, dict):
        return {key: as_matcher(accepted) for key, accepted in value.items()}
    return [as_expected(item) for item in value] if isinstance(value, list) else value


def one_answer(value, pick):
    if isinstance(value, dict):
        return {key: one_answer(accepted[pick], pick) for key, accepted in value.items() if accepted[pick] != ""}
    return [one_answer(item, pick) for item in value] if isinstance(value, list) else value


def test_accepted_answers_pass_in_any_order_and_fail_with_a_value_changed_or_a_call_dropped():
    rows = reference_rows("bfcl.jsonl")

    assert len(rows) == 150
    for row, pick in itertools.product(rows, (0, -1)):
        wanted = [next(iter(each.items())) for each in row["possible_answer"]]
        entries = [{"name": name, "arguments": as_expected(arguments)} for name, arguments in wanted]
        case = {"expected_tool_calls": entries}
        calls = [ToolCall(name, one_answer(arguments, pick)) for name, arguments in wanted]

        def passes(made, case=case):
            return verdict_of(case, Transcript("", made)).passed

        assert all(passes(order) for order in itertools.islice(itertools.permutations(calls), 120)), row["id"]
        assert passes(calls[::-1]), row["id"]
        for index, call in enumerate(calls):
            others = calls[:index] + calls[index + 1 :]
            assert passes(others) is False, row["id"]
            for key in call.arguments:
                assert passes([*others, replace(call, arguments=call.arguments | {key: "changed"})]) is False, row["id"]
