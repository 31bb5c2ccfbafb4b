import pytest

from evald.config.faults import ConfigError
from tests.support.workspace import case


@pytest.fixture(autouse=True)
def configured(workspace):
    workspace.configure("http://127.0.0.1:9/")


def faults_of(workspace):
    with pytest.raises(ConfigError) as raised:
        workspace.load()
    return [f"{fault.file.name}:{fault.line}: {fault.message}. {fault.suggestion}" for fault in raised.value.faults]


@pytest.mark.parametrize("content", [[case("a")], {"cases": [case("a")]}, case("a")])
@pytest.mark.parametrize("file", ["a.yaml", "z.yaml", "more.yml", "../data/more.YAML"])
def test_a_file_that_a_suite_names_is_its_cases_and_no_suite_of_its_own(workspace, file, content):
    workspace.write(f"config/suites/{file}", content)
    workspace.suite([file, case("b")])

    project = workspace.load()

    assert list(project.suites) == list(workspace.load(cases_of=()).suites) == ["suite"]
    assert [each.name for each in project.suites["suite"].cases] == ["a", "b"]


def test_a_list_of_cases_that_no_suite_names_is_not_passed_over(workspace):
    workspace.write("config/suites/more.yaml", [case("a")])
    workspace.suite([case("b")])

    (fault,) = faults_of(workspace)

    assert fault.startswith("more.yaml:1: a suite should be a mapping")
    assert "name it in a suite's `cases`" in fault


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("cases: [{input: a, max_seconds: 1}]\ntrials: 3", "more.yaml:2: a file of cases can't have `trials`"),
        ("- {input: a, max_seconds: 1}\n- other.csv", "more.yaml:2: a case should be a mapping"),
        ("- input: a\n  max_seconds: soon", "more.yaml:2: `max_seconds` should be a number"),
        ("- input: a\n max_seconds: 1", "more.yaml:2: not valid YAML"),
        ("# nothing yet", "more.yaml:1: the file holds no cases"),
    ],
)
def test_a_fault_in_the_file_has_its_own_line(workspace, content, said):
    workspace.write("config/more.yaml", content)
    workspace.suite("../more.yaml")

    assert [fault[: len(said)] for fault in faults_of(workspace)] == [said]


def test_files_that_name_each_other_are_faults_and_not_both_left_out(workspace):
    workspace.write("config/suites/a.yaml", {"cases": ["b.yaml"]})
    workspace.write("config/suites/b.yaml", {"cases": ["a.yaml"]})

    assert ["Only a suite can name other files" in fault for fault in faults_of(workspace)] == [True, True]
