import json

import pytest

from evald.config.faults import ConfigError

CAPITAL = {"input": "What's the capital of France?", "expected_output": "Paris"}
SUM = {"input": "Add 2 and 3", "expected_output": "5"}


@pytest.fixture
def load(workspace):
    workspace.configure("http://127.0.0.1:9/", judge={"model": "m"})

    def suite_of(cases):
        workspace.suite(cases)
        return workspace.load().suites["suite"]

    return suite_of


def names(suite):
    return [case.name for case in suite.cases]


def test_a_case_without_a_name_gets_its_first_words_and_a_hash(load):
    # Histories are stored under these, so they must never change.
    assert names(load([CAPITAL, SUM])) == ["whats-the-capital-of-france-c00c9e3607", "add-2-and-3-b9e20df9ff"]


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("c.csv", "input,expected_output\nWhat's the capital of France?,Paris\nAdd 2 and 3,5\n"),
        ("c.tsv", "Quiz\nExpected Output\tInput\nParis\tWhat's the capital of France?\n5\tAdd 2 and 3\n"),
        ("c.json", json.dumps([CAPITAL, SUM])),
        ("c.jsonl", f"{json.dumps(CAPITAL)}\n{json.dumps(SUM)}"),
        ("c.yaml", [CAPITAL, SUM]),
        ("c.yml", {"cases": [CAPITAL, SUM]}),
    ],
)
def test_every_kind_of_file_gives_the_same_names(load, workspace, file, content):
    inline = list(load([CAPITAL, SUM]).cases)
    workspace.write(f"config/suites/{file}", content)

    assert list(load(file).cases) == inline


def test_a_name_depends_on_neither_the_order_nor_the_checks_nor_how_the_input_is_written(load):
    capital, total = names(load([CAPITAL, SUM]))
    edited = {"input": [SUM["input"]], "criteria": "Says five.", "tags": "maths"}

    assert names(load([{**SUM, "input": "Other"}, edited, CAPITAL]))[1:] == [total, capital]


def test_a_conversation_is_named_after_the_inputs_of_its_turns(load):
    (of_turns,) = names(load([{"turns": ["Hello", SUM]}]))

    assert of_turns.startswith("hello-add-2-and-3-")
    assert [of_turns] == names(load([{**SUM, "input": ["Hello", SUM["input"]]}]))


def test_inputs_that_start_alike_or_have_another_context_get_other_names(load):
    opening = "Please read this long opening of a question " * 20
    cases = [{**SUM, "input": opening + end} for end in ("a", "A", "a ")]

    suite = load([*cases, SUM, {**SUM, "context": {"user": "admin"}}])

    assert len(set(names(suite))) == 5
    assert (max(map(len, names(suite))) <= 51, suite.warnings) == (True, [])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Grüße aus Köln!", "grüße-aus-köln"),
        ("नमस्ते दुनिया", "नमस्ते-दुनिया"),
        ("🙂 ?!", "case"),
        ("line\none\x1b", "line-one"),
        ("Log in with hunter22 or sk-abc123-def456-ghi789 now", "log-in-with-or-now"),
    ],
)
def test_a_name_is_plain_words_and_holds_nothing_like_a_key(load, text, words):
    (name,) = names(load([{**SUM, "input": text}]))

    assert name.rpartition("-")[0] == words


def test_cases_with_the_same_input_all_run_in_any_order_with_a_warning(load):
    other = {**SUM, "expected_output": "five"}

    suite = load([SUM, other, SUM])
    turned = load([other, SUM, SUM])

    assert len(set(names(suite))) == 3
    assert {case.name: case.version for case in suite.cases} == {case.name: case.version for case in turned.cases}
    assert set(suite.places) == set(names(suite))
    assert ["the same input as the one at suite.yaml:2" in each.message for each in suite.warnings] == [True, True]


def test_a_case_with_neither_name_nor_input_is_one_fault(load):
    with pytest.raises(ConfigError) as raised:
        load([{"expected_output": "5"}])

    assert ["a case has no `input`" in fault.message for fault in raised.value.faults] == [True]
