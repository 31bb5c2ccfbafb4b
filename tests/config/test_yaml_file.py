import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from evald.checks.output import OutputCheck
from evald.config.case import CaseConfig
from evald.config.faults import ConfigError
from evald.config.suite import SuiteSettings
from evald.config.text_file import MAX_FILE_BYTES, MAX_NESTING
from evald.config.yaml_file import line_of, load_yaml

generated = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture
def load(tmp_path):
    def loaded(content):
        file, faults = tmp_path / "file.yaml", []
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        data = load_yaml(file, faults)
        if faults:
            raise ConfigError(faults)
        return data

    return loaded


@pytest.mark.parametrize(
    "text", ["no", "Yes", "on", "OFF", "y", "12:30", "2026-01-05", "1_000", "0b1", "1.2.3", "=", "tRue", "nan", "٣"]
)
def test_what_only_old_yaml_converts_stays_text(load, text):
    assert load(f"key: {text}") == {"key": text}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[("1e-05", 1e-05), ("-.5", -0.5), ("1.", 1.0), ("010", 10), ("0o17", 15), ("0x1F", 31), ("+3", 3)],
        *[("TRUE", True), ("false", False), ("~", None), ("", None), ("Null", None)],
        *[("'1'", "1"), ('"true"', "true"), ("!!str 1", "1"), ("! 1", "1"), ("!!int '1'", 1), ("|-\n  1", "1")],
    ],
)
def test_scalars_follow_the_core_schema(load, text, value):
    read = load(f"key: {text}")["key"]

    assert read == value
    assert isinstance(read, type(value))


def test_a_number_keeps_its_spelling_where_text_is_wanted(load):
    case = CaseConfig.model_validate(load("{name: 007, input: 1.50, output: {contains: 1e3}}"))

    assert (case.name, case.input, case.check(OutputCheck).output.contains) == ("007", ("1.50",), ("1e3",))


def test_keys_are_always_text(load):
    assert load("{1: a, true: b, null: c, '<<': d}") == {"1": "a", "true": "b", "null": "c", "<<": "d"}


@pytest.mark.parametrize(
    "content", ["\ufeffa: |\r\n  é\r\n  b\r\n", "%YAML 1.2\n---\na: |\n  é\n  b\n...\n", "---\na: |\n  é\n  b\n---\n"]
)
def test_marks_and_line_ends_change_nothing(load, content):
    assert load(content) == {"a": "é\nb\n"}


def test_each_duplicate_key_is_reported_with_both_lines(load):
    with pytest.raises(ConfigError) as raised:
        load("a: 1\nb:\n  c: 1\n  'c': 2\na: 3\n")

    assert [(fault.line, fault.message) for fault in raised.value.faults] == [
        (4, "duplicate key `c`, first on line 3"),
        (5, "duplicate key `a`, first on line 1"),
    ]


def test_a_merge_yields_to_own_keys_and_to_earlier_merges(load):
    data = load("x: &x {a: 1, b: 1, c: 1}\ny: &y {c: 2, d: 2}\nz: {a: 0, <<: [*x, *y], b: 0}\n&k w: *y\nv: *k\n")

    assert data["z"] == {"a": 0, "b": 0, "c": 1, "d": 2}
    assert (data["x"], data["w"], data["v"]) == ({"a": 1, "b": 1, "c": 1}, {"c": 2, "d": 2}, "w")


def test_a_value_knows_its_line_and_a_missing_one_gives_the_nearest(load):
    data = load("# note\n\ncases:\n  - input: |\n      one\n      two\n    tags:\n      - a\n      - b\n")

    assert line_of(data, ("cases",)) == 3
    assert line_of(data, ("cases", 0, "tags", 1)) == 9
    assert line_of(data, ("cases", 0, "name")) == 4


def doubling(levels):
    return "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(levels))


def chain(levels):
    return "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(levels))


@pytest.mark.parametrize(
    ("content", "line", "complaint"),
    [
        ("a:\n\tb: 1\n", 2, "spaces, not tabs"),
        ("a:\u00a01\n\nb: 2\n", 3, "no-break spaces"),
        ("a:\n\u00a0\u00a0b: 2\n", 2, "no-break spaces"),
        ("a: {n:\u00a010}\n", 1, "no-break spaces"),
        ("a: 1\nb: Note: this\n", 2, "in quotes"),
        ("a: 1\nb: {url: ${URL}}\n", 2, "braces in quotes"),
        ("a: 1\nb: {{trial_id}}\n", 2, "`{{` in quotes"),
        ('a: 1\nb: "C:\\Users\\me"\n', 2, "single quotes"),
        ('a: 1\nb: "\\d+"\n', 2, "single quotes"),
        ("é: é\nb: \x1b[0m\n", 2, "Remove the character"),
        ("```yaml\na: 1\n```\n", 1, "code fence"),
        ("a: 1\nb: 'open\nc: 2\n", 4, "from line 2"),
        ("a: 1\n---\nb: 2\n", 2, "second YAML document"),
        ("a: 1\nb: *bold*\n", 2, "in quotes"),
        ("a: &a [*a]\n", 1, "unknown alias"),
        ("a: 1\n<<: 2\n", 2, "merges mappings only"),
        ("a: !include other.yaml\n", 1, "unknown tag !include"),
        ("a: !!python/object/apply:os.getcwd []\n", 1, "unknown tag !!python"),
        ("a: !!int many\n", 1, "doesn't fit its tag"),
        *((f"a: 1\nb: {number}\n", 2, "isn't a finite number") for number in (".nan", "-.inf", "1e999", "9" * 5000)),
        ("a: 1\nb: é\n".encode("cp1252"), 2, "Save it as UTF-8"),
        ("a: 1\n".encode("utf-16"), 1, "Save it as UTF-8"),
        ("[" * (MAX_NESTING + 1) + "]" * (MAX_NESTING + 1), 1, "limit of 50 levels"),
        ("[" * 1_000_000, 1, "limit of 50 levels"),
        ("- " * 1_000_000, 1, "limit of 50 levels"),
        (chain(60), 50, "limit of 50 levels"),
        (doubling(40), 20, "aliases expand past the limit"),
        (f"a: &a {'x' * 1_000_000}\nb: [{'*a,' * 1000}]", 2, "aliases expand past the limit"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_what_cannot_be_read_is_refused_with_its_line_and_a_remedy(load, content, line, complaint):
    with pytest.raises(ConfigError) as raised:
        load(content)

    (fault,) = raised.value.faults
    assert fault.line == line
    assert complaint in str(fault)


def test_nesting_up_to_the_limit_is_read(load):
    text = "[" * MAX_NESTING + "]" * MAX_NESTING

    assert load(text) == json.loads(text)


def test_a_file_past_the_size_limit_is_refused(tmp_path):
    with (tmp_path / "big.yaml").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)

    with pytest.raises(ConfigError, match="larger than the limit of 64 MB"):
        load_yaml(tmp_path / "big.yaml", [])


def json_values(keys):
    scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
    return st.recursive(
        scalars | st.text(st.characters(max_codepoint=0xD7FF), max_size=8),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
        max_leaves=6,
    )


@generated
@given(value=json_values(st.text("ab<: ")))
def test_json_reads_as_itself(load, value):
    assert load(json.dumps(value)) == value


PIECES = [*"\n\t []{},:'\"#|>?!%1é", "- ", ": ", "  ", "&a ", "*a", "<<: ", "---\n", "cases:", "name: a", "!!int "]
scraps = st.lists(st.sampled_from(PIECES), max_size=15).map("".join)
values = json_values(st.sampled_from(["name", "cron", "times", "url", "until", "equals", "$any_of"]))
CASE = {"name": "a", "input": "hi", "expected_tool_calls": ["t"]}
suites = st.one_of(
    st.builds(
        lambda key, value: {"cases": [CASE | {key: value}]}, st.sampled_from(list(CaseConfig.config_keys())), values
    ),
    st.builds(
        lambda key, v: {"cases": [CASE], key: v}, st.sampled_from(["cases", *SuiteSettings.model_fields]), values
    ),
).map(json.dumps)


@generated
@given(content=st.binary(max_size=30) | (scraps | suites).map(str.encode))
def test_any_suite_gives_cases_or_a_config_error(workspace, content):
    workspace.configure("http://127.0.0.1:9/")
    workspace.write("config/suites/suite.yaml", content)
    try:
        found = [case.version for suite in workspace.load().suites.values() for case in suite.cases]
    except ConfigError as error:
        found = error.faults

    assert found
