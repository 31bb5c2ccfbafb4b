import pytest

from evald.analysis import python_objects
from tests.support.workspace import case


def configure(workspace, **objects):
    targets = {name: {"type": "python", "object": reference} for name, reference in objects.items()}
    workspace.write("config/evald.yaml", {"version": 1, "environments": {"test": {"targets": targets}}})
    workspace.suite([case("one")])


def warnings_of(workspace):
    return [str(each) for each in python_objects.object_warnings(workspace.folder / "config/evald.yaml")]


def test_validate_warns_of_an_object_of_no_known_kind_at_its_line_and_still_passes(workspace):
    workspace.write("config/app.py", "def answer(text): ...\nsupport = object()\n")
    configure(workspace, agent="app:answer", other="app:support")

    done = workspace.evald("validate")

    (warning,) = [line for line in done.stderr.splitlines() if "target `" in line]
    assert done.returncode == 0
    assert warning.startswith("warning: config/evald.yaml:8: target `other`: `app:support` can't be a target: ")
    assert "a pydantic-ai Agent" in warning
    assert warning.endswith("Name a function that takes the user's text, runs it and returns its answer.")


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("from langgraph.graph import StateGraph\nagent = StateGraph(dict)", "isn't compiled. Name the result of its"),
        ("class agent: ...", "it is a class, which evald would call with the user's text. Name an instance"),
        ("def agent(): ...", "If it builds an agent, name a variable that holds the result"),
        ("agnet = print", "has no attribute 'agent'. Check its spelling"),
        ("import no_such_framework", "No module named 'no_such_framework' (app.py, line 1). Check its spelling"),
        ("import os\nos.environ['NO_SUCH_KEY']", "can't be imported: KeyError: 'NO_SUCH_KEY' (app.py, line 2)"),
    ],
    ids=["uncompiled", "class", "factory", "misspelt", "not installed", "raises"],
)
def test_each_kind_of_mistake_has_its_own_advice(workspace, code, words):
    workspace.write("config/app.py", code)
    configure(workspace, agent="app:agent")

    (warning,) = warnings_of(workspace)

    assert words in warning


def test_an_import_that_never_ends_is_given_up_and_named(workspace, monkeypatch):
    monkeypatch.setattr(python_objects, "IMPORT_SECONDS", 0.5)
    workspace.write("config/app.py", "import threading\nthreading.Event().wait()")
    configure(workspace, agent="app:agent")

    (warning,) = warnings_of(workspace)

    assert "wasn't checked, as it wasn't imported within 0.5 s" in warning


def test_a_run_of_a_factory_gives_the_same_advice(workspace):
    workspace.write("config/app.py", "def agent(): ...")
    configure(workspace, agent="app:agent")

    assert "name a variable that holds the result" in workspace.run().only["reason"]
