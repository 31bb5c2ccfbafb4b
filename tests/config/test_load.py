import json

import pytest

from evald.checks.output import OutputCheck
from evald.checks.tools import ToolsCheck
from evald.config.case import CaseConfig, restore_case
from evald.config.faults import ConfigError
from evald.errors import EvaldError
from tests.support.workspace import case

URL = "http://127.0.0.1:9/run"


def faults_of(workspace, **options):
    with pytest.raises(ConfigError) as raised:
        workspace.load(**options)
    return [f"{f.file.name}:{f.line}: {f.message}. {f.suggestion}" for f in raised.value.faults]


def test_every_fault_is_reported_at_once_with_its_file_line_and_a_suggestion(workspace):
    workspace.write(
        "config/evald.yaml",
        """
        version: 1
        enviroments: {}
        environments:
          test:
            targets:
              agent: {type: http, url: "${EVALD_TEST_UNSET}", concurency: 2}
              other: {type: htp, url: "http://host"}
              third: {type: http, url: "host:8000"}
        notify:
          - {name: ops, type: webhook, url: "http://host", suites: [suit], events: [case.failed]}
        """,
    )
    workspace.write(
        "config/suites/suite.yaml",
        """
        target: agnet
        timeout_seconds: soon
        schedules:
          - {cron: "0 25 * * *", timezone: Europe/Berln}
        cases:
          - name: a
            input: hi
            expected_tool_call: [t]
          - name: a
            input: hi
            input: again
            criteria: Polite.
          - {name: b, input: hi}
        """,
    )

    done = workspace.evald("validate")

    assert done.returncode == 2
    expected = [
        ("evald.yaml:2:", "unknown key `enviroments`", "Did you mean `environments`?"),
        ("evald.yaml:6:", "unknown key `concurency`", "Did you mean `concurrency`?"),
        ("evald.yaml:6:", "${EVALD_TEST_UNSET} isn't set", "Set EVALD_TEST_UNSET"),
        ("evald.yaml:7:", 'unknown `type` "htp"', "Did you mean `http`?"),
        ("evald.yaml:8:", "doesn't start with http://", "https://host/path"),
        ("evald.yaml:10:", '"case.failed"', "Did you mean `cases.failed`?"),
        ("suite.yaml:1:", 'unknown target "agnet"', "Did you mean `agent`?"),
        ("suite.yaml:2:", "`timeout_seconds` should be a number", "without a unit"),
        ("suite.yaml:4:", "bad hour", "@daily"),
        ("suite.yaml:4:", "IANA time zone", "Did you mean `Europe/Berlin`?"),
        ("suite.yaml:8:", "unknown key `expected_tool_call`", "Did you mean `expected_tool_calls`?"),
        ("suite.yaml:9:", "duplicate case name `a`", "its own name"),
        ("suite.yaml:11:", "duplicate key `input`", "Keep one"),
        ("suite.yaml:12:", "`criteria` needs a judge", "Add `judge"),
        ("suite.yaml:13:", "case `b` has no check", "Add `expected_tool_calls`"),
    ]
    lines = done.stderr.splitlines()
    assert [parts for parts in expected if not any(all(part in line for part in parts) for line in lines)] == []


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"expected_tool_calls": []}, "has no check"),
        ({"expected_tool_calls": [{"name": "t", "times": {"min": 0}}]}, "can't fail"),
        ({"output": {}}, "checks nothing"),
        ({"output": {"contains": ""}}, "is empty"),
        ({"output": {"matches": "("}}, "isn't a valid regular expression"),
        ({"output": {"json_schema": {"type": "strin"}}}, "isn't a JSON Schema"),
        ({"output": {"json_schema": {"pattern": "a{99999999999}"}}}, "isn't a JSON Schema"),
        ({"output": {"matches": "(a{3000}){3000}"}}, "past the limit"),
        ({"forbidden_tool_calls": ["t"]}, "both expects and forbids t"),
        ({"expected_tool_calls": [{"name": "t", "times": {"min": 3, "max": 2}}]}, "`max` below its `min`"),
        ({"expected_tool_calls": [{"name": "t", "args": {}}]}, "unknown key `expected_tool_calls.args`"),
        ({"expected_tool_call_arguments": {"t": {"n": {"$anyof": [1]}}}}, "Did you mean `$any_of`?"),
        ({"expected_tool_call_arguments": {"t": {"n": {"$approx": 1}}}}, "incomplete `$approx`"),
        ({"expected_tool_call_arguments": {"t": []}}, "no arguments to expect"),
        ({"mute": {"reason": "r", "until": "01/02/2027"}}, "Write YYYY-MM-DD"),
        ({"setup": {"command": "./reset.sh now"}}, "should be a list"),
        ({"setup": {}}, "exactly one of"),
        ({"input": []}, "at least 1 item"),
        ({"input": {"text": "hi"}}, "should be text"),
        ({"name": "two\nlines"}, "should be one line"),
        ({"target": "nobody"}, 'unknown target "nobody"'),
        ({"turns": [{"input": "a", "criteria": ["Polite."]}]}, "`criteria` needs a judge"),
        ({"simulated_user": {"goal": "A refund."}}, "`simulated_user` needs a judge"),
        ({"checks": [{"url": "host/check"}]}, "the URL in `checks` doesn't start with http://"),
        ({"turns": [{"input": "a", "checks": {"url": "http://"}}]}, "the URL in `checks` has no valid host"),
        ({"judge_threshold": 11}, "less than or equal to 10"),
    ],
    ids=str,
)
def test_a_case_that_cannot_mean_what_it_says_is_one_fault(workspace, keys, said):
    workspace.configure(URL)
    workspace.suite([{**case("a"), **keys}])

    (fault,) = faults_of(workspace)

    assert said in fault


def test_what_people_type_loosely_means_what_they_meant(workspace):
    workspace.configure({"type": "HTTP", "url": URL})
    workspace.write(
        "config/suites/suite.yaml",
        """
        schedules: {cron: "@daily", timezone: europe/berlin, enabled: no}
        cases:
          - name: 007
            input: ${HOME} at 12:30
            tags: smoke, release
            expected_tool_calls: add
            output: {equals: 1.10}
            mute: {reason: known, until: 31 Jan 2027}
        """,
    )

    suite = workspace.load().suites["suite"]

    (loaded,), (schedule,) = suite.cases, suite.settings.schedules
    assert (schedule.timezone, schedule.enabled, suite.target_name(loaded)) == ("Europe/Berlin", False, "agent")
    assert (loaded.name, loaded.input, loaded.tags) == ("007", ("${HOME} at 12:30",), ("smoke", "release"))
    assert (loaded.check(ToolsCheck).expected_tool_calls[0].name, loaded.check(OutputCheck).output.equals) == (
        "add",
        "1.10",
    )
    assert loaded.mute.until.isoformat().startswith("2027-01-31T23:59:59")


@pytest.mark.parametrize("until", ["2027-01-15", "15/01/2027", "1/15/2027", "15.01.2027", "Jan 15, 2027", 20270115])
def test_a_date_that_reads_one_way_only_is_taken_in_any_spelling(until):
    muted = CaseConfig.model_validate(case("a", mute={"reason": "known", "until": until}))

    assert muted.mute.until.isoformat() == "2027-01-15T23:59:59.999999+00:00"


def test_a_suites_time_zone_is_that_of_its_schedules_unless_they_name_their_own(workspace):
    workspace.configure(URL)
    schedules = [{"cron": "@daily"}, {"cron": "@daily", "timezone": "UTC"}]
    workspace.suite([case("a")], timezone="Asia/Tokyo", schedules=schedules)

    loaded = workspace.load().suites["suite"].settings.schedules

    assert [schedule.timezone for schedule in loaded] == ["Asia/Tokyo", "UTC"]


def test_tags_and_names_select_what_looks_the_same(workspace):
    workspace.configure(URL)
    workspace.suite([case("cafe\u0301\u00a0bill", tags=["Smoke"]), case("other")])
    suite = workspace.load().suites["suite"]

    assert suite.select(tags=["smoke"]) == suite.select(names=["caf\u00e9 bill"]) == [suite.cases[0]]


def test_variables_are_filled_after_parsing_so_that_a_value_cannot_add_keys(workspace, monkeypatch):
    monkeypatch.setenv("TEAM", "a: b, concurrency: 9 # c")
    monkeypatch.setenv("EMPTY", "")
    workspace.configure({"type": "http", "url": URL, "concurrency": "${EMPTY:-7}", "body": ["${TEAM}", "$${TEAM}"]})
    workspace.suite([case("a")])

    target = workspace.load().suites["suite"].targets["agent"]

    assert (target.concurrency, target.body) == (7, ["a: b, concurrency: 9 # c", "${TEAM}"])


def test_an_unset_variable_stops_only_the_commands_that_need_it(workspace, new_server):
    targets = {
        "agent": {"type": "http", "url": new_server({"output": "", "tool_calls": [{"name": "t"}]}).url},
        "far": {"type": "http", "url": "${FAR_URL}", "concurrency": "${FAR_LIMIT}"},
    }
    notify = [{"type": "webhook", "url": "${HOOK_URL}", "secret": "${HOOK_SECRET}"}]
    workspace.configure(URL, environment={"targets": targets}, notify=notify, judge={"model": "m", "api_key": "${KEY}"})
    workspace.suite([case("near"), case("far", target="far")], heartbeat_url="${BEAT_URL}")

    assert workspace.evald("run", "--name", "near").returncode == 0
    needy = workspace.evald("run")
    assert (needy.returncode, "${FAR_URL} isn't set" in needy.stderr, "HOOK_URL" in needy.stderr) == (2, True, False)
    assert len(faults_of(workspace, everything=True)) == 6


def test_suites_that_would_be_missed_or_confused_are_faults(workspace):
    workspace.configure(URL)
    workspace.suite([case("a")], schedules=[{"cron": "@daily"}, {"cron": "@daily"}])
    workspace.write("config/suites/twin.yaml", {"name": "suite", "cases": [case("a")]})
    workspace.write("config/suites/empty.yaml", {"cases": []})
    workspace.write("config/suites/stray.yml", {"cases": [case("a")]})

    said = "\n".join(faults_of(workspace))

    assert all(
        part in said for part in ("duplicate schedule", "duplicate suite name", "has no cases", "would never run")
    )


def test_a_suite_names_its_environment_when_there_are_two_and_may_be_moved_to_another(workspace):
    environments = {
        name: {"targets": {"agent": {"type": "http", "url": f"{URL}/{name}"}}} for name in ("dev", "staging")
    }
    workspace.write("config/evald.yaml", {"environments": environments})
    workspace.suite([case("a")])

    assert faults_of(workspace) == ["suite.yaml:1: the suite names no `environment`. Choose from: dev, staging."]
    assert workspace.load(environment="dev").suites["suite"].targets["agent"].url.endswith("/dev")
    with pytest.raises(EvaldError, match="Did you mean `staging`"):
        workspace.load(environment="stagin")


def test_a_version_follows_what_is_asked_and_checked_and_not_the_labels():
    entry = {"name": "t", "arguments": {"b": 1, "a": {"$optional": None}}, "result": None, "times": 0}
    plain = CaseConfig.model_validate(case("a", expected_tool_calls=[entry, "u"], context={"k": [1.5]}))
    labelled = CaseConfig.model_validate({**plain.model_dump(exclude_defaults=True), "tags": ["x"], "name": "b"})

    assert labelled.version == plain.version
    assert CaseConfig.model_validate(case("a")).version != plain.version
    assert restore_case(json.loads(plain.definition), name="a").model_dump() == plain.model_dump()


def test_a_yml_suite_is_not_passed_over_where_the_default_glob_is_written_out(workspace):
    workspace.configure(URL, suites="suites/*.yaml")
    workspace.suite([case("a")])
    workspace.write("config/suites/stray.yml", {"cases": [case("a")]})
    assert "would never run" in faults_of(workspace)[0]

    workspace.configure(URL, suites=["suites/*.yaml", "suites/*.yml"])
    assert list(workspace.load().suites) == ["suite", "stray"]


@pytest.mark.parametrize("name", ["cafe\u0301", "007"])
def test_a_target_is_found_as_it_is_spelled(workspace, name):
    workspace.write(
        "config/evald.yaml", f"environments: {{test: {{targets: {{{name}: {{type: http, url: '{URL}'}}}}}}}}"
    )
    workspace.write("config/suites/suite.yaml", f"target: {name}\ncases: [{{name: a, input: a, max_seconds: 1}}]")

    suite = workspace.load().suites["suite"]

    assert suite.target_name(suite.cases[0]) in suite.targets


def test_evals_files_of_one_name_each_become_a_suite(workspace, monkeypatch):
    monkeypatch.setattr("evald.config.case_files.evals_file.read", lambda *_: [(1, case("a", agno={}))])
    files = [workspace.write(f"{app}/evals/cases.py", "") for app in "abc"]

    assert list(workspace.load(evals_files=files).suites) == ["cases", "evals/cases", "c/evals/cases"]
