import codecs
import csv
import io
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from evald.checks.criteria import CriteriaCheck
from evald.checks.output import OutputCheck
from evald.config.case_files import MAX_FAULTS
from evald.config.case_files.csv_cells import known_headings
from evald.config.faults import ConfigError
from evald.config.text_file import MAX_FILE_BYTES, MAX_NESTING
from tests.support.servers import answer

CASES = [
    {"name": "007", "input": 'Grüße, "James"', "tags": ["smoke", "release"], "expected_tool_calls": ["greet"]},
    {"name": "sum", "input": "Add:\n  1; 2", "expected_tool_calls": ["add", "show"], "order_matters": True},
]
ROWS = [
    ["name", "input", "tags", "expected_tool_calls", "order_matters"],
    ["007", 'Grüße, "James"', "smoke, release", "greet", ""],
    ["sum", "Add:\n  1; 2", "", "add\nshow", "TRUE"],
]
HEADER = "name,input,expected_tool_calls\n"
LINE = '{"name": "a", "input": "hi", "expected_tool_calls": ["t"]}'


def table(rows=ROWS, **dialect):
    file = io.StringIO()
    csv.writer(file, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return file.getvalue()


def with_header(*headings):
    return table([headings, *ROWS[1:]])


def lines(cases=CASES):
    return "".join(json.dumps(case, ensure_ascii=False) + "\n" for case in cases)


def with_key(text):
    return f"{LINE[:-1]}, {text}}}"


@pytest.fixture
def load(workspace):
    workspace.configure("http://127.0.0.1:9/", judge={"model": "m"})

    def cases_in(content, suffix=".csv"):
        workspace.write(f"config/suites/cases{suffix}", content if isinstance(content, bytes) else content.encode())
        workspace.suite(f"cases{suffix}")
        return list(workspace.load().suites["suite"].cases)

    return cases_in


@pytest.fixture
def clean(load, workspace):
    workspace.suite(CASES)
    return list(workspace.load().suites["suite"].cases)


@pytest.fixture
def faults(load):
    def faults_in(content, suffix=".csv"):
        with pytest.raises(ConfigError) as raised:
            load(content, suffix)
        assert {fault.file.name for fault in raised.value.faults} == {f"cases{suffix}"}
        return [(fault.line, f"{fault.message}. {fault.suggestion}") for fault in raised.value.faults]

    return faults_in


def one_cell(heading, cell, delimiter=","):
    row = {"name": "a", "input": "hi", "forbidden_tool_calls": "rm", heading: cell}
    return table([row, row.values()], delimiter=delimiter)


SAVED_TABLES = {
    "plain": table(),
    "byte-order mark": "\ufeff" + table(),
    "CRLF": table().replace("\n", "\r\n"),
    "CR": table().replace("\n", "\r"),
    "semicolons": table(delimiter=";"),
    "tabs": table(delimiter="\t"),
    "sep line": "\ufeffsep=;\r\n" + table(delimiter=";"),
    "sep line with a rare mark": "sep=~\n" + table(delimiter="~"),
    "all in quotes": table(quoting=csv.QUOTE_ALL),
    "spaces after commas": table().replace(',"', ', "'),
    "spaces after rows": table(quoting=csv.QUOTE_ALL).replace('"\n', '"  \n'),
    "headings as words": with_header("Name", " INPUT ", "Tags\u00a0", "Expected Tool\nCalls", "order-matters"),
    "title": "Cases; by name, in order\nExported;5 Jan\n\n" + table(delimiter=";"),
    "padded title": table([["Name", "Support cases", "", "", ""], *ROWS]),
    "empty rows": table([[], ROWS[0], [""] * 5, ROWS[1], ["  "], ROWS[2], [], [""] * 9]),
    "empty columns": table([["", row[0], "", *row[1:], "", ""] for row in ROWS]),
    "delimiter after each row": table([ROWS[0], *([*row, ""] for row in ROWS[1:])]),
    "delimiter after the header": table([[*ROWS[0], ""], *ROWS[1:]]),
    "other order": table([row[::-1] for row in ROWS]),
    "notes": table([[*row, note] for row, note in zip(ROWS, ["# owner", "billing", ""], strict=True)]),
    "two exports joined": table(ROWS[:2]) + "\ufeff" + table(ROWS[::2]),
    "no final line break": table().rstrip(),
}


@pytest.mark.parametrize("form", SAVED_TABLES)
def test_a_table_as_people_save_it_gives_the_cases_that_yaml_gives(load, clean, form):
    assert load(SAVED_TABLES[form]) == clean


def test_a_table_with_semicolons_can_hold_a_conversation(load):
    turns = [{"input": "Refund {{context.order}}", "forbidden_tool_calls": ["refund"]}, {"input": "Yes"}]
    row = {
        "Turns": json.dumps(turns),
        "context.order": "1042",
        "Output Number": "19,90",
        "Output Ignore Case": "WAHR",
        "Simulated User Goal": "A refund",
        "Simulated User Max Turns": "4",
    }

    (case,) = load(table([row, row.values()], delimiter=";"))

    assert json.loads(case.definition) == {
        "input": ["Refund {{context.order}}", "Yes"],
        "turns": turns,
        "context": {"order": "1042"},
        "output": {"number": [19.9], "ignore_case": True},
        "simulated_user": {"goal": "A refund", "max_turns": 4},
    }


SAVED_JSON = {
    "lines": lines(),
    "lines from Windows": "\ufeff" + lines().replace("\n", "\r\n \r\n"),
    "two files joined": lines(CASES[:1]) + "\ufeff" + lines(CASES[1:]),
    "list": json.dumps(CASES),
    "indented list": json.dumps(CASES, indent=2),
    "indented one after another": "\n".join(json.dumps(case, indent=2) for case in CASES),
    "under cases": json.dumps({"cases": CASES}, indent="\t"),
    "null for an empty cell": lines([{"order_matters": None, "tags": None, **case} for case in CASES]),
}


@pytest.mark.parametrize("suffix", [".json", ".jsonl"])
@pytest.mark.parametrize("form", SAVED_JSON)
def test_json_as_people_save_it_gives_the_cases_that_yaml_gives(load, clean, form, suffix):
    assert load(SAVED_JSON[form], suffix) == clean


@pytest.mark.parametrize("suffix", [".tsv", ".CSV"])
def test_a_table_may_have_another_extension(load, clean, suffix):
    assert load(table(delimiter="\t"), suffix) == clean


@pytest.mark.parametrize("text", ["007", "1.50", "TRUE", "null", "NaN", "[urgent] Help", "[1, 2]", "[]", '{"a": 1}'])
def test_a_text_cell_stays_text(load, text):
    headings = ["name", "input", "criteria", "output.equals", "output.contains", "context.id"]

    (case,) = load(table([headings, [text] * 6]))

    assert (
        case.name,
        case.check(CriteriaCheck).standard,
        case.check(OutputCheck).output.equals,
        case.context["id"],
    ) == (text,) * 4
    assert case.input == case.check(OutputCheck).output.contains == (text,)


@pytest.mark.parametrize(
    ("heading", "cell", "expected"),
    [
        ("input", '["Hi", "Bye"]', ("Hi", "Bye")),
        ("input", '["b", "a"] is unsorted', ('["b", "a"] is unsorted',)),
        ("input", "  if a:\n    b\n", ("  if a:\n    b\n",)),
        *(("tags", cell, ("a", "b")) for cell in ("a,b", "a; b;", "a\nb", '["a", "b"]', "[a, b]", "['a', 'b']")),
        ("expected_tool_calls", '[{"name": "t", "arguments": {"n": 1}}]', ({"name": "t", "arguments": {"n": 1}},)),
        ("expected_tool_call_arguments", '{"t":\n{"n": 1}}\n', {"t": ({"n": 1},)}),
        ("expected_tool_call_arguments.getUser", '{"n": 1}', {"getUser": ({"n": 1},)}),
        ("Context.userId", "42", {"userId": "42"}),
        ("Output Not Contains", "Sorry, no", {"not_contains": ("Sorry, no",)}),
        ("output.contains", '[" 4 ", "b"]', {"contains": (" 4 ", "b")}),
        ("output.matches", "[\"']ok", {"matches": ("[\"']ok",)}),
        ("output.json_schema", '{"type": "object"}', {"json_schema": {"type": "object"}}),
        ("output", '{"equals": 1.50}', {"equals": "1.50"}),
        ("criteria", '["Polite.", "Brief."]', ("Polite.", "Brief.")),
        *(("criteria", cell, cell) for cell in ("Polite; brief", "One.\nTwo.", '["a", "b"] is sorted', "['a', 'b']")),
        ("turns", '["hi"]', ({"input": "hi"},)),
        ("checks", '{"python": "m:f", "with": {"n": 1}}', ({"python": "m:f", "with": {"n": 1}},)),
        *(
            ("forbidden_tool_calls", cell, ("*_all", "rm?"))
            for cell in ("*_all, rm?", "[*_all, rm?]", "['*_all', 'rm?']")
        ),
        (
            "forbidden_tool_calls",
            '["a", {"name": "b", "arguments": {"n": 1}}]',
            ("a", {"name": "b", "arguments": {"n": 1}}),
        ),
        ("forbidden_tool_calls", "{{context.tool}}", ("{{context.tool}}",)),
        *(
            ("output.number", cell, {"number": (3628800,)})
            for cell in ("3628800", "3,628,800", "3.628.800", "3 628 800")
        ),
        *(("output.number", cell, {"number": (-19.9,)}) for cell in ("-19.90", "-19,90", "-19.900", "[-19.9]")),
        ("output.number", "1,500", {"number": (1500,)}),
        ("output.number", "[1, 2]", {"number": (1, 2)}),
        ("output.number", "{{context.total}}", {"number": ("{{context.total}}",)}),
        ("output.contains_any", '["yes", 1]', {"contains_any": (("yes", "1"),)}),
        ("output.contains_any", '[["a", "b"], ["c"]]', {"contains_any": (("a", "b"), ("c",))}),
        ("output.not_matches", "[0-9]{4,}", {"not_matches": ("[0-9]{4,}",)}),
        ("ends", "Paused", "paused"),
        ("simulated_user.goal", "A refund, today", {"goal": "A refund, today"}),
        ("setup.command", '["./reset", "-q"]', {"command": ("./reset", "-q")}),
        *(("exact_match", cell, True) for cell in ("TRUE", "yes", "1", "1.0", "WAHR")),
        *(("allow_additional_tool_calls", cell, False) for cell in ("FALSE", "No", "0", "FAUX")),
        *(("max_seconds", cell, 1.5) for cell in ("1.5", "1,5", "1.500", "1.5E+00")),
        *(("max_seconds", cell, 1234.5) for cell in ("1,234.5", "1.234,5", "1\u00a0234,5")),
        ("max_seconds", "0,125", 0.125),
        *(("max_tokens", cell, 2000) for cell in ("2000", "2000.0", "2,000", "2 000")),
    ],
)
def test_a_cell_is_read_by_its_column(load, heading, cell, expected):
    (case,) = load(one_cell(heading, cell))
    read = case.model_dump(exclude_defaults=True)

    assert next(value for key, value in read.items() if heading.lower().startswith(key)) == expected


@pytest.mark.parametrize(
    ("heading", "cell", "delimiter", "complaint"),
    [
        ("max_seconds", "1,500", ";", "can mean 1500 or 1.5"),
        ("max_seconds", "1.500", ";", "can mean 1500 or 1.5"),
        ("max_tokens", "2.000", ",", "can mean 2000 or 2"),
        ("max_seconds", "NaN", ",", "finite"),
        ("max_seconds", "5 s", ",", "should be a number"),
        ("output.number", "-1,500", ";", "can mean -1500 or -1.500"),
        ("output.number", "3.141", "\t", "Write 3141, or [3.141]"),
        ("output.number", "12 apples", ",", "should be a number"),
        ("output.contains_any", "yes, sure", ",", "one text or several"),
        ("output.not_matches", "sorry\ncannot", ",", "one text or several"),
        ("output.not_matches", "['sorry', 'cannot']", ",", "straight double quotes"),
        ("turns", "Hi; Bye", ",", "should be a JSON object or a list"),
        ("checks", "checks:stored", ",", "should be a JSON object or a list"),
        ("context", "{{context}}", ",", "should be a JSON object"),
        ("order_matters", "maybe", ",", "true or false"),
        ("context", '{"a": NaN}', ",", "column `context`: NaN isn't a finite number"),
        ("context", '{"a": 1, "a": 2}', ",", "duplicate key `a`"),
        ("context", "{“a”: 1}", ",", "straight double quotes"),
        ("context", "admin", ",", "should be a JSON object"),
        ("output", "42", ",", "`output.contains`"),
        ("tags", '["a", "b"', ",", "column `tags`: not valid JSON"),
        ("output.not_contains", '["sorry", "cannot",]', ",", "Remove the comma"),
        ("output.not_contains", "['sorry', 'cannot']", ",", "straight double quotes"),
    ],
)
def test_a_cell_that_is_wrong_or_ambiguous_is_a_fault_in_its_row(faults, heading, cell, delimiter, complaint):
    ((row, message),) = faults(one_cell(heading, cell, delimiter))

    assert row == 2
    assert complaint in message


@pytest.mark.parametrize(
    ("content", "row", "complaint"),
    [
        ("name,input,critera\na,hi,ok\nb,hi,ok\n", 1, "unknown column `critera`. Did you mean `criteria`?"),
        ("name,input,criteria,Remarks\na,hi,ok,new\n", 1, "If it holds notes, head it `# Remarks`."),
        ("input,Remarks\nhi,new\n", 1, "`# Remarks`"),
        ("input,Not Contains\nhi,no\n", 1, "Did you mean `output.not_contains`?"),
        ("hi,ok\ninput,criteria\nho,ok\n", 1, "looks like a case, but is above the header in row 2"),
        ("input,criteria\nhi,ok\ninput,expected_output\nho,ok\n", 3, "a header with other columns"),
        ("Title\nname,input,tags,Tags\n", 2, "duplicate column `tags`, in C and D"),
        ("name,tags\na,b\n", 1, "no `input` column"),
        ("a,hi,t\n", 1, "no header"),
        (HEADER, 1, "holds no cases"),
        ("", 1, "holds no cases"),
        (HEADER + "a,Hello, world,t\n", 2, "4 cells, and the header 3"),
        (HEADER + "a,hi,t\nName,Input,Forbidden Tool Calls\nb,hi,rm\n", 3, "a header with other columns"),
        ('name,input,output.not_contains\na,hi,"sorry\ncannot"\n', 2, "one text or several"),
        ('name,input,output.not_contains\na,hi,"[sorry, cannot]"\n', 2, "one text or several"),
        (HEADER + "a,hi\n", 2, "2 cells, and the header 3"),
        ("name,input,criteria,tags\na,hi,ok,\nb,Hello, world,ok,\n", 3, "5 cells, and the header 4"),
        ("name,,input,criteria\na,note,hi,ok\n", 2, 'column B holds "note", but has no heading'),
        (HEADER + 'a,"hi,t\nb,hi,t\n', 2, "a quote isn't closed"),
        (HEADER + 'a,"hi,t\nb,"ho",t\n', 2, "a quote isn't closed"),
        (HEADER + '\na,"one\ntwo",t\n,hi,t\n', 4, "has no `name`"),
        (HEADER + "a,hi,\n", 2, "has no check"),
        (HEADER + "a,hi,t\na,ho,t\n", 3, "duplicate case name `a`, first at cases.csv:2"),
        ("a,hi,t\n" + HEADER + "z,hi,t\n", 1, "looks like a case, but is above the header in row 2"),
        ('name,input,output,output.equals\na,hi,"{""equals"": ""x""}",y\n', 2, "also given in the column `output`"),
        ("name,input," + "x," * 2000, 1, "more columns than the limit"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_faulty_table_gives_one_fault_with_the_row(faults, content, row, complaint):
    ((found_row, message),) = faults(content)

    assert found_row == row
    assert complaint in message


@pytest.mark.parametrize("suffix", [".json", ".jsonl"])
@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        (with_key('"input": "again"'), "duplicate key `input`"),
        (with_key('"context": {"a": {"b": 1, "b": 1}}'), "duplicate key `b`"),
        *((with_key(f'"context": {{"a": {n}}}'), "isn't a finite number") for n in ("NaN", "-Infinity", "1e999")),
        (with_key(f'"max_tokens": {"9" * 5000}'), "too many digits"),
        *((with_key(f'"context": {{"a": {"[" * n}{"]" * n}}}'), "limit of 50 levels") for n in (MAX_NESTING - 1, 9999)),
        (with_key('"tag": "x"'), "Did you mean `tags`?"),
        (with_key('"criteria": "C:\\users"'), "backslash twice"),
        (with_key(""), "Remove the comma"),
        ("// a note", "comment"),
        ('"hi"', "should be a JSON object"),
        ("null", "should be a JSON object"),
    ],
    ids=lambda value: value[-30:],
)
def test_faulty_json_gives_one_fault_with_the_line(faults, suffix, bad, complaint):
    first = LINE.replace('"a"', '"first"')

    ((line, message),) = faults(f"[\n{first},\n{bad}\n]" if suffix == ".json" else f"{first}\n\n{bad}\n", suffix)

    assert line == 3
    assert complaint in message


@pytest.mark.parametrize("content", [f"[{LINE}", f"[{LINE}] x", f'{{"cases": [{LINE}], "trials": 3}}', "[]"])
def test_a_list_that_is_cut_short_or_has_more_after_it_is_a_fault(faults, content):
    assert [line for line, _ in faults(content, ".json")] == [1]


def test_every_bad_line_is_reported_up_to_a_limit(faults):
    found = faults("nonsense\n" * 5000, ".jsonl")

    assert [line for line, _ in found] == list(range(1, MAX_FAULTS + 2))
    assert "the rest isn't checked" in found[-1][1]


def test_nesting_up_to_the_limit_and_brackets_in_a_text_are_read(load):
    deep = "[" * (MAX_NESTING - 2) + "]" * (MAX_NESTING - 2)

    (case,) = load(with_key(f'"context": {{"a": {deep}, "b": "{"[" * 500}\u2028"}}'), ".jsonl")

    assert case.context == {"a": json.loads(deep), "b": "[" * 500 + "\u2028"}


def test_a_cell_may_hold_a_whole_document(load):
    document = 'A line, with "quotes".\n' * 50_000

    assert load(one_cell("input", document))[0].input == (document,)


@pytest.mark.parametrize(("suffix", "text"), [(".csv", table()), (".jsonl", lines()), (".json", lines())])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-32"])
def test_another_encoding_is_told_to_save_as_utf8(faults, suffix, text, encoding):
    ((_, message),) = faults(text.encode(encoding), suffix)

    assert "Save it as UTF-8" in message


def test_a_file_past_the_size_limit_is_refused(load, workspace):
    load(table())
    with (workspace.folder / "config/suites/cases.csv").open("r+b") as file:
        file.truncate(MAX_FILE_BYTES + 1)

    with pytest.raises(ConfigError, match="larger than the limit of 64 MB"):
        workspace.load()


def test_a_table_reaches_the_agent_whole_where_the_locale_is_ascii(workspace, new_server):
    agent = new_server(answer("ok", "greet", "add", "show"))
    workspace.configure(agent.url)
    workspace.write("config/suites/cases.csv", codecs.BOM_UTF8 + table(delimiter=";").encode())
    workspace.suite("cases.csv")

    done = workspace.evald("run", env={"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"})

    assert done.returncode == 0, done.stderr
    assert {request.json["input"] for request in agent.requests} == {case["input"] for case in CASES}


generated = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
PIECES = [*'",;\t\n\r []{}:\\0', HEADER, LINE, "sep=", "NaN", "null", "1,5", '"cases"', '"\\ud800"', "é", "\ufeff"]
scraps = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["name", "times", "$any_of"]), inner),
    max_leaves=5,
)
tables = st.builds(
    one_cell, st.sampled_from(known_headings()), scraps | values.map(json.dumps), st.sampled_from(",;\t")
)
objects = st.builds(lambda key, value: lines([CASES[0] | {key: value}]), st.sampled_from(known_headings()), values)


@generated
@pytest.mark.parametrize(("suffix", "shaped"), [(".csv", tables), (".jsonl", objects), (".json", objects)])
@given(data=st.data())
def test_any_content_gives_cases_or_a_config_error(load, suffix, shaped, data):
    content = data.draw(st.binary(max_size=30) | scraps | shaped | st.tuples(shaped, scraps).map("".join))
    try:
        found = [case.version for case in load(content, suffix)]
    except ConfigError as error:
        found = error.faults

    assert found


@generated
@given(inputs=st.lists(st.text('ab",;\t|\n #=', min_size=1), min_size=1, max_size=5), delimiter=st.sampled_from(",;\t"))
def test_every_row_that_a_spreadsheet_writes_is_a_case_with_its_text(load, inputs, delimiter):
    inputs = [f"<{text}>" for text in inputs]
    rows = [["name", "criteria", "input"], *([f"#{number}", "ok", text] for number, text in enumerate(inputs))]

    assert [case.input[0] for case in load(table(rows, delimiter=delimiter))] == inputs


def test_a_context_cell_stands_for_a_text_or_a_plain_number_among_arguments(workspace, new_server):
    agent = new_server(
        lambda request: answer("ok", {"name": "t", "arguments": {"id": json.loads(request.json["input"])}})
    )
    workspace.configure(agent.url)
    sent = {"number": ("1042", "1042"), "text": ('"1042"', "1042"), "other": ("7", "1042"), "zeros": ("7", "007")}
    text = io.StringIO()
    expected = '{"id": "{{context.id}}"}'
    rows = [[name, given, cell, expected] for name, (given, cell) in sent.items()]
    csv.writer(text).writerows([["name", "input", "context.id", "expected_tool_call_arguments.t"], *rows])
    workspace.write("config/suites/cases.csv", text.getvalue().encode())
    workspace.suite("cases.csv")

    assert workspace.run().statuses == {"number": "pass", "text": "pass", "other": "fail", "zeros": "fail"}
