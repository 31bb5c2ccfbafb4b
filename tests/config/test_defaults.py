import json

import pytest

from evald.config.case import CaseConfig
from evald.config.faults import ConfigError
from tests.support.servers import answer
from tests.support.workspace import case

URL = "http://127.0.0.1:9/run"
LOOKUP = {"name": "t", "arguments": {"id": 1}}
STORED = {"python": "checks:stored", "with": {"id": 1}}
NO_CARD = {"url": "http://127.0.0.1:9/no-card"}


@pytest.fixture
def load(workspace):
    workspace.configure(URL, judge={"model": "m"})

    def suite_of(defaults, cases):
        workspace.suite(cases, defaults=defaults)
        return workspace.load().suites["suite"]

    return suite_of


def faults_of(workspace):
    with pytest.raises(ConfigError) as raised:
        workspace.load()
    return [f"{fault.line}: {fault.message}. {fault.suggestion}" for fault in raised.value.faults]


@pytest.mark.parametrize(
    ("key", "default", "own", "both"),
    [
        ("forbidden_tool_calls", "rm, delete_*", "drop; rm", ["delete_*", "drop", "rm"]),
        ("forbidden_tool_calls", {"name": "rm"}, ["rm", LOOKUP], ["rm", LOOKUP]),
        ("forbidden_tool_calls", "rm", [], ["rm"]),
        ("forbidden_tool_calls", "rm", None, ["rm"]),
        ("expected_tool_calls", "login", "add, add", ["login", "add", "add"]),
        ("expected_tool_calls", ["add", "add"], ["show", "add"], ["add", "show", "add"]),
        ("expected_tool_calls", "t", LOOKUP, [LOOKUP]),
        ("expected_tool_calls", LOOKUP, ["login", "t"], ["login", LOOKUP]),
        ("expected_tool_calls", LOOKUP, ["t", LOOKUP], ["t", LOOKUP]),
        ("expected_tool_calls", ["t", "t"], [LOOKUP], ["t", LOOKUP]),
        (
            "expected_tool_call_arguments",
            {"t": {"id": 1}, "u": {}},
            {"t": [{"id": True}], "u": {}},
            {"t": [{"id": 1}, {"id": True}], "u": {}},
        ),
        ("criteria", "Polite, and brief.", "Names Paris.", ["Polite, and brief.", "Names Paris."]),
        ("criteria", "Polite.", ["Polite."], "Polite."),
        ("checks", NO_CARD, [STORED], [NO_CARD, STORED]),
        ("output", {"contains": 42}, {"contains": ["42", "b"]}, {"contains": ["42", "b"]}),
        ("output", {"not_contains": "a"}, {"not_contains": "b"}, {"not_contains": ["a", "b"]}),
        ("output", {"matches": "a", "not_matches": "b"}, {"matches": "c"}, {"matches": ["a", "c"], "not_matches": "b"}),
        (
            "output",
            {"not_matches": "a", "number": 1},
            {"not_matches": "b", "number": 2},
            {"not_matches": ["a", "b"], "number": [1, 2]},
        ),
        ("output", {"contains_any": ["a", "b"]}, {"contains_any": "c"}, {"contains_any": [["a", "b"], ["c"]]}),
        ("output", {"contains_any": [["a"], ["b"]]}, {"contains_any": ["b"]}, {"contains_any": [["a"], ["b"]]}),
        ("output", {"equals": "a", "ignore_case": True}, {"equals": "b"}, {"equals": "b", "ignore_case": True}),
        ("output", {"ignore_case": True}, {"equals": "b", "ignore_case": False}, {"equals": "b"}),
        ("context", {"user": "a", "shop": {"id": 1}}, {"shop": {"n": 2}}, {"user": "a", "shop": {"n": 2}}),
        ("tags", "smoke", "slow", "slow"),
        ("max_tokens", 10, 20, 20),
        ("max_tokens", 10, None, None),
        ("setup", {"command": ["a"], "timeout_seconds": 5}, NO_CARD, NO_CARD),
    ],
    ids=lambda value: str(value)[:25],
)
def test_a_case_with_defaults_is_the_case_that_has_both_written_out(load, key, default, own, both):
    bare = {"name": "a", "input": "hi", "max_seconds": 9}

    (loaded,) = load({key: default}, [bare | {key: own}]).cases

    written_out = CaseConfig.model_validate(bare | {key: both})
    assert (loaded.definition, loaded.tags) == (written_out.definition, written_out.tags)


def test_defaults_are_part_of_a_cases_identity(load):
    defaults = {"forbidden_tool_calls": "delete_*", "context": {"user": "a"}, "tags": "smoke"}

    (loaded,) = load(defaults, [case("a")]).cases

    assert loaded.identity == CaseConfig.model_validate(case("a", **defaults)).identity
    assert loaded.identity != CaseConfig.model_validate(case("a")).identity


@pytest.mark.parametrize("defaults", [None, {}, {"output": {"ignore_case": True}}])
def test_defaults_with_no_check_leave_a_case_as_it_is(load, defaults):
    assert load(defaults, [case("a")]).cases[0].definition == CaseConfig.model_validate(case("a")).definition


def test_a_case_may_allow_more_calls_in_either_wording(load):
    strict, lenient = load({"exact_match": True}, [case("a"), case("b", allow_additional_tool_calls=True)]).cases

    assert (strict.checks[0].strict, lenient.checks[0].strict) == (True, False)


def test_turns_get_the_keys_that_tune_their_checks_and_no_more_checks(load):
    defaults = {"output": {"ignore_case": True, "not_contains": "x"}, "judge_threshold": 9}
    turns = ["Hi", {"input": "b", "output": {"contains": "c"}}, {"input": "d", "expected_output": "e"}]

    (loaded,) = load(defaults, [{"turns": turns}]).cases

    assert json.loads(loaded.definition)["turns"] == [
        {"input": "Hi"},
        {"input": "b", "output": {"contains": ["c"], "ignore_case": True}},
        {"input": "d", "expected_output": "e", "judge_threshold": 9},
    ]


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("c.csv", "Input\nhi\nho\n"),
        ("c.jsonl", '{"input": "hi"}\n{"input": "ho"}'),
        ("c.yml", "- input: hi\n- input: ho"),
    ],
)
def test_a_file_may_hold_nothing_but_inputs(load, workspace, file, content):
    workspace.write(f"config/suites/{file}", content)

    cases = load({"criteria": "Greets."}, file).cases

    assert [json.loads(each.definition) for each in cases] == [
        {"input": [text], "criteria": "Greets."} for text in ("hi", "ho")
    ]


@pytest.mark.parametrize(
    ("defaults", "said"),
    [
        ("{max_seconds: soon}", "2: `max_seconds` should be a number"),
        ("{output: {matches: '('}}", "2: `output.matches` isn't a valid regular expression"),
        ("{output: {}}", "2: `output` checks nothing"),
        ("{not_matches: x}", "2: unknown key `not_matches`. `not_matches` goes under `output`."),
        ("{trials: 3}", "2: unknown key `trials`. `trials` goes at the top of the suite's file."),
        ("{input: hi}", "2: `input` can't have a default"),
        ("{name: a}", "2: `name` can't have a default"),
        ("{turns: [hi]}", "2: `turns` can't have a default"),
        ("{expected_tool_calls: t, forbidden_tool_calls: t}", "2: `defaults` both expects and forbids t"),
        ("{criteria: Polite.}", "2: `criteria` needs a judge"),
        ("{max_seconds: 1, target: nobody}", '2: unknown target "nobody"'),
        ("{checks: [{url: 'host/check'}]}", "2: the URL in `checks` doesn't start with http://"),
        ("[smoke]", "2: `defaults` should be a mapping"),
    ],
)
def test_a_fault_in_the_defaults_is_reported_once_at_its_own_line(workspace, defaults, said):
    workspace.configure(URL)
    workspace.write("config/suites/suite.yaml", f"name: s\ndefaults: {defaults}\ncases:\n- input: a\n- input: b")

    assert [fault[: len(said)] for fault in faults_of(workspace)] == [said]


def test_a_fault_in_a_list_that_defaults_add_to_keeps_its_line(workspace):
    workspace.configure(URL)
    suite = """
        defaults: {output: {matches: [a, b]}, forbidden_tool_calls: rm}
        cases:
          - input: a
            output:
              matches:
                - "("
                - c
          - {name: b, input: b, expected_tool_calls: rm}
    """
    workspace.write("config/suites/suite.yaml", suite)

    pattern, conflict = faults_of(workspace)

    assert pattern.startswith("6: `output.matches` isn't a valid")
    assert conflict.startswith("8: case `b`, with the suite's `defaults`, both expects and forbids rm")


def test_an_ambiguous_default_is_one_warning_and_an_error_of_each_case_that_gets_it(workspace):
    workspace.configure(URL)
    suite = """
        defaults: {output: {json_schema: {const: 01234}}}
        cases:
          - {name: a, input: a}
          - {name: b, input: b}
          - {name: own, input: c, output: {json_schema: {const: 1}}}
    """
    workspace.write("config/suites/suite.yaml", suite)

    loaded = workspace.load().suites["suite"]

    assert ([each.line for each in loaded.warnings], list(loaded.case_errors)) == ([1], ["a", "b"])


def test_a_default_target_stands_in_for_the_suites(workspace):
    targets = {name: {"type": "http", "url": URL} for name in ("one", "two")}
    workspace.configure(URL, environment={"targets": targets})
    workspace.write("config/suites/suite.yaml", {"defaults": {"target": "two"}, "cases": [case("a")]})

    suite = workspace.load().suites["suite"]

    assert suite.target_name(suite.cases[0]) == "two"


def test_default_commands_run_in_the_suites_folder_for_cases_from_another(workspace, new_server):
    workspace.configure(new_server(answer("ok", "t")).url)
    workspace.write("config/suites/verdict.json", '{"passed": true}')
    workspace.write("config/data/cases.csv", "name,input\na,hi\n")
    defaults = {"setup": {"command": ["touch", "ready"]}, "checks": {"command": ["cat", "verdict.json"]}}
    workspace.suite("../data/cases.csv", defaults=defaults)

    assert workspace.run().statuses == {"a": "pass"}
    assert (workspace.folder / "config/suites/ready").exists()


def test_a_case_from_another_folder_that_has_commands_of_both_kinds_gets_a_warning(load, workspace):
    own = {"command": ["./own.sh"]}
    workspace.write("config/data/cases.yaml", [case("replaces", setup=own), case("adds", teardown=own)])

    suite = load({"setup": {"command": ["./default.sh"]}}, "../data/cases.yaml")

    assert [suite.folder_of(each).name for each in suite.cases] == ["data", "data"]
    assert [each.line for each in suite.warnings] == [suite.places["adds"].line]


def test_the_cases_of_an_evals_file_get_the_defaults_that_can_apply_to_them(workspace):
    evals_file = """
        from agno.agent import Agent
        from agno.eval import Case

        agent = Agent(id="a")
        CASES = [
            Case(name="plain", agent=agent, input="hi", expected_tool_calls=("t",)),
            Case(name="own", agent=agent, input="hi", criteria="Greets.", tags=("slow",), timeout_seconds=5),
        ]
    """
    workspace.configure(URL)
    workspace.write("config/suites/cases.py", evals_file)
    defaults = {"criteria": "Polite.", "exact_match": True, "tags": "smoke", "timeout_seconds": 9, "context": {"a": 1}}
    workspace.suite("cases.py", defaults=defaults)

    suite = workspace.load().suites["suite"]

    assert [[each.model_dump()[key] for key in defaults] for each in suite.cases] == [
        ["Polite.", True, ("smoke",), 9, None],
        [("Polite.", "Greets."), True, ("slow",), 5, None],
    ]
    assert ["the default `context` doesn't apply" in each.message for each in suite.warnings] == [True]
