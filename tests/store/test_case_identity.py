"""A case keeps its history for as long as its input, context and checks stay the same."""

import pytest

from evald.store.tables import case_histories
from tests.support.daemons import read
from tests.support.servers import answer
from tests.support.workspace import case

HOOK = {"command": ["true"]}
KEEP_THE_HISTORY = {
    "timeout": {"timeout_seconds": 99},
    "setup": {"setup": HOOK},
    "teardown": {"teardown": HOOK},
    "target": {"target": "other"},
    "tags": {"tags": ["smoke"]},
}
START_IT_ANEW = {
    "input": {"input": "another question"},
    "context": {"context": {"user": 7}},
    "new_check": {"output": {"contains": "ok"}},
    "changed_check": {"expected_tool_calls": ["t", "u"]},
    "limit": {"max_seconds": 99},
}


def runs_in_history(connection):
    return {row.name: row.runs for row in connection.execute(case_histories.select())}


@pytest.mark.parametrize(
    ("edits", "runs"), [(KEEP_THE_HISTORY, 3), (START_IT_ANEW, 1)], ids=["how_it_runs", "what_it_tests"]
)
def test_only_an_edit_of_what_a_case_tests_starts_its_history_anew(on_both, new_server, edits, runs):
    url = new_server(answer("ok", "t", "u")).url
    targets = {name: {"type": "http", "url": url} for name in ("agent", "other")}
    on_both.configure(url, environment={"targets": targets})
    on_both.suite([case(name) for name in edits])
    on_both.night()
    on_both.night()

    on_both.suite([case(name, **keys) for name, keys in edits.items()])
    on_both.night()

    assert read(on_both, runs_in_history) == dict.fromkeys(edits, runs)
