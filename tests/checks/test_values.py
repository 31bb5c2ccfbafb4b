import pytest
from hypothesis import given
from hypothesis import strategies as st

from evald.checks.matchers import MATCHERS, check_matchers
from evald.checks.values import argument_differences, difference, search
from evald.errors import NoVerdict
from evald.fields import InvalidValue

SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5)
KEYS = st.sampled_from([*MATCHERS, "$within", "a", "b"])
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=2))


@pytest.mark.parametrize(
    ("expected", "fitting", "others"),
    [
        (1, [1, 1.0], [True, "1", [1], None]),
        (False, [False], [0, None, ""]),
        ([1, 2], [[1, 2.0]], [[2, 1], [1], [1, 2, 3], [True, 2]]),
        ({"a": 1}, [{"a": 1}], [{"a": 1, "b": 2}, {}, {"a": True}]),
        ({"a": None}, [{"a": None}], [{}]),
        ({"$any_of": ["x", {"$matches": "^y"}]}, ["x", "yes"], ["z", None]),
        ({"$matches": r"\d{3}"}, ["a123b"], ["12", 123]),
        ({"$approx": 1, "$within": 0.1}, [0.9, 1, 1.1], [1.11, True, "1", float("nan"), 10**400]),
        ({"a": {"$optional": 1}}, [{}, {"a": 1}], [{"a": 2}, {"a": None}]),
        ({"a": {"$any_of": [{"$optional": 1}, 2]}}, [{}, {"a": 2}], [{"a": 3}]),
        ({"$literal": {"$matches": "a"}}, [{"$matches": "a"}], ["a"]),
        ({"$gte": 5}, [{"$gte": 5}], [6]),
    ],
    ids=str,
)
def test_values_compare_as_json_does_with_matchers_at_any_depth(expected, fitting, others):
    check_matchers(expected)

    assert [value for value in fitting + others if difference(expected, value) is None] == fitting


def test_arguments_that_are_not_named_are_free():
    assert argument_differences({"a": 1}, {"a": 1, "b": 2}) == []
    assert str(argument_differences({"a": 1}, {"b": 2})[0]) == "a: expected 1, got none"


def test_a_pattern_that_would_run_for_years_gives_no_verdict():
    with pytest.raises(NoVerdict, match="took more than 1 s"):
        search(r"^(a|aa)+$", "a" * 200 + "!")


@given(VALUES, VALUES)
def test_any_matcher_is_refused_when_loaded_or_can_be_compared_with_any_value(expected, actual):
    try:
        check_matchers(expected)
    except InvalidValue as refusal:
        assert refusal.suggestion
    else:
        found = difference(expected, actual, "key")
        assert found is None or str(found).startswith("key")
