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
