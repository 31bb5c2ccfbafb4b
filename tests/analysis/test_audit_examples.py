import pytest
import regex

from evald.analysis.audit.regex_examples import example_of


@pytest.mark.parametrize(
    "pattern",
    [
        r"\b(?:\d[ -]?){13,16}\b",
        r"(?i)as an? (AI|language model)",
        r"[\w.+-]+@[\w-]+\.[a-z]{2,}",
        r"^(?P<key>sk|pk)_[A-Za-z0-9]{24}$",
        r"(?<!not )guarantee(?=d)",
        r"\$\s*\d+(\.\d\d)?",
        r"[^\x00-\x7f]",
        r"\p{Han}+\u00e9",
        r"[\U0001F600-\U0001F64F]",
        r"[[:upper:]]{3}[]x]",
        r"\{\{.*?\}\}",
        r"Traceback[\s\S]+Error\n",
    ],
)
def test_the_example_of_a_pattern_matches_it(pattern):
    assert regex.search(pattern, example_of(pattern))


@pytest.mark.parametrize("pattern", ["a^b", r"(?!x)x", "(unclosed", "[", "*", "(" * 5000])
def test_what_nothing_matches_has_no_example(pattern):
    assert example_of(pattern) is None
