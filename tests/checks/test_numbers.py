from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from evald.checks.numbers import numbers_in
from evald.records.transcript import Transcript
from tests.support.checks import verdict_of


def verdict(text, number):
    return verdict_of({"output": {"number": number}}, Transcript(text))


@pytest.mark.parametrize(
    "text",
    [
        *("3628800", "3,628,800.", "3.628.800", "3 628 800", "3\u202f628\u202f800", "3'628'800", "3’628’800"),
        *("36,28,800", "3_628_800", "**3,628,800**", "_3628800_", "10!=3628800", "3628800.00", "3.628.800,00 €"),
        *("3.6288e6", "3.6288 × 10^6", "3.6288×10⁶", r"\boxed{3{,}628{,}800}", r"3\,628\,800", "3.6288 million"),
        *("是3628800。", "３６２８８００", '{"n":3628800}', "USD3628800", "3628800km", "1-3628800", "- 3628800"),
    ],
)
def test_a_number_is_found_in_any_usual_spelling(text):
    assert verdict(text, 3628800).passed


@pytest.mark.parametrize(
    ("text", "number"),
    [
        *((text, 3628800) for text in ("36288000", "13628800", "3628800.5", "0.3628800", "-3628800", "A3628800")),
        *(
            (text, 3628800)
            for text in ("3,628,800,000", "1 3 628 800 000", "3628800 million", "3628800e3", "3628800a1")
        ),
        *((text, 5) for text in ("-$5", "$-5", "−5", "minus 5", "It is -**5**", ".5", "1,5", "5k", "5/8", "12:05")),
        *(("2026-12-25", 12), ("v1.2.3", 1.2), ("1,234", 1.234), ("1.234", 1234), ("1,234", 234), ("5", -5)),
        ("12345678901234567890123456789012346", 12345678901234567890123456789012345),
    ],
)
def test_a_part_of_a_number_or_its_opposite_is_not_that_number(text, number):
    assert verdict(text, number).passed is False


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("$19.90, or 19,90 €", ["19.9", "19.9"]),
        ("10-20, then 7 - 3 and 10 minus 4", [10, 20, 7, 3, 10, 4]),
        ("1,2,3 and 1.5,2.5", [1, 2, 3, "1.5", "2.5"]),
        ("0,125 and 1,250 and 1.250 and 1,250.5", ["0.125", 1250, "1.25", "1250.5"]),
        ("温度是-5度, -US$6, -R$ 7, 10度-20度", [-5, -6, -7, 10, 20]),
        ("$1.2M, $5bn, £3m, 4M, and 5m or 6B", [1_200_000, 5 * 10**9, 3_000_000, 4_000_000, 5, 6]),
        (r"10², 2½ and \frac{1}{2}", []),
        ('{"ids":[1042,1043],"n":[100,200],"total":"1,250"}', [1042, 1043, 100, 200, 1250]),
        ("Found [7,42] of [3,628,800]", [7, 42, 3628800]),
        ("order #1042 (50%) is -3°", [1042, 50, -3]),
    ],
)
def test_each_number_of_a_text_is_read_once(text, numbers):
    assert list(numbers_in(text)) == [Decimal(number) for number in numbers]


@given(st.integers(-(10**15), 10**15), st.sampled_from([",", " ", "'", ""]), st.sampled_from(["", ".25"]))
def test_a_formatted_number_is_read_back(number, mark, fraction):
    written = f"{number:,}".replace(",", mark) + fraction

    assert list(numbers_in(f"It is {written}.")) == [Decimal(f"{number}{fraction}")]


@given(st.text("0123456789.,' _-e^{}×k⁶٣", max_size=30))
def test_any_text_can_be_searched(text):
    assert all(number.is_finite() for number in numbers_in(text))


def test_the_wanted_number_may_be_text_and_the_reason_lists_what_was_found():
    assert verdict("3628800 and 7", ["3,628,800", 7]).passed
    assert verdict("10! is 36288000.", 3628800).reason.endswith("the number 3628800, but has 10, 36288000")
    with pytest.raises(ValidationError, match="should be a number"):
        verdict("5", "5 apples")
