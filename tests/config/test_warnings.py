import pytest

from tests.support.servers import answer
from tests.support.workspace import case

URL = "http://127.0.0.1:9/run"


@pytest.fixture
def load(workspace):
    workspace.configure(URL)

    def suite_with(keys):
        text = f"cases:\n  - name: a\n    input: hi\n    max_seconds: 9\n    {keys}\n"
        workspace.write("config/suites/suite.yaml", text)
        return workspace.load().suites["suite"]

    return suite_with


@pytest.mark.parametrize("number", ["01234", "00", "-007", "01.02", "+4412", "0x1F", "0o17", "1234e56", "0e123"])
def test_a_number_that_is_spelled_like_an_id_is_an_error_of_its_case(load, number):
    suite = load(f"expected_tool_call_arguments: {{ship: {{zip: {number}}}}}")

    (warning,) = suite.warnings
    assert warning.line == 5
    assert f"`zip: {number}` is ambiguous" in warning.message
    assert f'quotes, as "{number}"' in warning.suggestion
    assert suite.case_errors == {"a": str(warning)}


@pytest.mark.parametrize(
    "value", ["1234", "0", "19.90", "0.50", "+1.5", "1e6", "250e3", "1e-05", '"01234"', "!!int 07"]
)
def test_an_amount_or_a_quoted_id_is_not_ambiguous(load, value):
    suite = load(f"expected_tool_call_arguments: {{ship: {{zip: {value}}}}}")

    assert (suite.warnings, suite.case_errors) == ([], {})


@pytest.mark.parametrize(
    "keys",
    [
        "expected_tool_calls: [{name: t, arguments: {to: [{zip: 01234}]}}]",
        "expected_tool_calls: [{name: t, arguments: {zip: {$any_of: [1, 01234]}}}]",
        "expected_tool_calls: [{name: t, result: 01234}]",
        "forbidden_tool_calls: [{name: t, arguments: {zip: 01234}}]",
        "checks: {python: 'checks:ships', with: {zip: 01234}}",
        "turns: [{input: hi, expected_tool_call_arguments: {t: {zip: 01234}}}]",
        "output: {json_schema: {properties: {zip: {const: 01234}}}}",
    ],
)
def test_an_ambiguous_number_is_found_wherever_it_is_compared(load, keys):
    assert "01234` is ambiguous" in load(keys).case_errors["a"]


@pytest.mark.parametrize(
    "keys",
    [
        "output: {contains: 01234, equals: 0x1F}",
        "tags: [007]",
        "output: {number: +5}",
        "max_tokens: 0100",
        "timeout_seconds: 01.5",
        "expected_tool_calls: [{name: t, times: 02, arguments: {n: {$approx: +5, $within: 01}}}]",
        "output: {json_schema: {maximum: +5}}",
    ],
)
def test_a_key_that_takes_only_text_or_only_numbers_settles_what_is_meant(load, keys):
    assert load(keys).warnings == []


def test_an_ambiguous_number_that_is_only_sent_gets_a_warning_and_no_error(workspace):
    target = f"{{type: http, url: '{URL}', body: {{shop: 007}}}}"
    workspace.write("config/evald.yaml", f"environments: {{test: {{targets: {{agent: {target}}}}}}}")
    workspace.write("config/suites/suite.yaml", "cases: [{name: a, input: a, max_seconds: 1, context: {zip: 01234}}]")

    suite = workspace.load().suites["suite"]

    assert [(each.file.name, each.message.split("`")[1]) for each in suite.warnings] == [
        ("suite.yaml", "zip: 01234"),
        ("evald.yaml", "shop: 007"),
    ]
    assert suite.case_errors == {}


def test_in_json_a_number_is_a_number(workspace):
    workspace.configure(URL)
    workspace.write("config/suites/c.jsonl", '{"input": "a", "expected_tool_call_arguments": {"t": {"n": 1234e56}}}')
    workspace.suite("c.jsonl")

    assert workspace.load().suites["suite"].warnings == []


def test_validate_run_and_the_daemon_show_a_bounded_number_of_warnings(workspace, new_server):
    workspace.configure(new_server(answer("ok", "t")).url)
    rows = [f"  - {{name: c{n}, input: a, expected_tool_calls: t, context: {{zip: 0{n}}}}}" for n in range(25)]
    workspace.write("config/suites/doubtful.yaml", "\n".join(["cases:", *rows]))
    workspace.suite([case("a")], name="sound")

    validated = workspace.evald("validate")
    ran = workspace.evald("run", "doubtful")
    (logged,) = workspace.serve().logged("config.warnings")

    assert (validated.returncode, validated.stderr.count("is ambiguous")) == (0, 25)
    assert (ran.returncode, ran.stderr.count("is ambiguous")) == (0, 10)
    assert ran.stderr.startswith("warning: config/suites/doubtful.yaml:2: `zip: 00` is ambiguous")
    assert "and 15 more" in ran.stderr
    assert (logged["count"], len(logged["warnings"])) == (25, 20)
    assert workspace.evald("run", "sound").stderr == ""


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"input": "On {{todya}}"}, "has {{todya}}, which nothing fills, so it stays as text. Did you mean {{today}}?"),
        ({"input": "{{context.oder}}", "context": {"order": 1}}, "Did you mean {{context.order}}?"),
        ({"input": "{{order}}", "context": {"order": 1}}, "Did you mean {{context.order}}?"),
        ({"output": {"not_contains": "{{context.card}}"}}, "Add `card` to the case's `context`."),
        ({"input": "Hello {{customer}}"}, "The placeholders are {{context.KEY}}, {{today}}"),
        ({"input": "{{today-3}} {{context.a}} {{trial_id}}", "context": {"a": 1}}, None),
        ({"forbidden_tool_calls": "t*"}, "can't pass, as it expects `t` and forbids `t*`"),
        ({"forbidden_tool_calls": [{"name": "t*", "arguments": {"all": True}}]}, None),
        ({"forbidden_tool_calls": "u*"}, None),
        ({"input": "{{today - 1 day}}"}, "which nothing fills"),
        ({"context": {"a": 1, "b": "{{context.a}}"}}, "can't use another"),
    ],
    ids=str,
)
def test_a_case_that_is_unlikely_to_do_what_it_says_gets_a_warning(workspace, keys, said):
    workspace.configure(URL)
    workspace.suite([case("a", **keys)])

    warnings = workspace.load().suites["suite"].warnings

    assert [said in str(each) for each in warnings] == ([True] if said else [])


def test_a_turn_may_forbid_what_another_expects_but_the_whole_case_may_not(workspace):
    turns = [{"input": "a", "forbidden_tool_calls": "re*"}, {"input": "b", "expected_tool_calls": "refund"}]
    workspace.configure(URL)
    workspace.suite([{"name": "sound", "turns": turns}, {"name": "b", "turns": turns, "forbidden_tool_calls": "re*"}])

    (warning,) = workspace.load().suites["suite"].warnings

    assert warning.message == "case `b` can't pass, as it expects `refund` and forbids `re*`"


@pytest.mark.parametrize("keys", [{"input": ["a", "b"]}, {"simulated_user": {"goal": "A refund."}}])
@pytest.mark.parametrize(
    ("body", "count"), [({"q": "{{input}}"}, 1), ({"q": "{{input}}", "s": "{{session_id}}"}, 0), ("{{messages}}", 0)]
)
def test_a_target_that_would_get_each_turn_alone_is_one_warning(workspace, keys, body, count):
    workspace.configure({"type": "http", "url": URL, "body": body}, judge={"model": "m"})
    workspace.suite([case("single"), case("a", **keys), case("b", **keys)])

    warnings = workspace.load().suites["suite"].warnings

    said = "case `a` has several turns, but each reaches the target `agent` alone"
    assert [each.message[: len(said)] for each in warnings] == [said] * count


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("forbidden_tool_calls: ['refund(order=1042)']", "is a call and not a tool's name"),
        ("expected_tool_calls: [{name: 'delete_*', times: 0}]", "Globs work only in"),
        ("context: {to: {zip: 01234}}\n    output: {contains: '{{context.to.zip}}'}", "is ambiguous"),
    ],
)
def test_a_check_that_would_pass_a_wrong_agent_is_an_error_of_its_case(load, keys, said):
    suite = load(keys)

    assert said in suite.case_errors["a"]
    assert [str(each) for each in suite.warnings] == [suite.case_errors["a"]]
