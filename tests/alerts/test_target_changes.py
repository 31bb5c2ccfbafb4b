"""A target is stored as it was written, so a change of a variable is named without its value."""

import json

import pytest

from evald.records.stored_targets import FILLED_IN, masked_old_value, target_edits
from evald.store import tables


def everything_stored(watched):
    return watched.write(lambda c: repr([c.execute(table.select()).all() for table in tables.metadata.sorted_tables]))


def test_a_rotated_key_in_the_body_or_the_query_is_named_and_stored_nowhere(watched_on_both, monkeypatch):
    watched = watched_on_both
    target = {
        "url": watched.agent.url + "/run?code=${FUNCTION_CODE}",
        "body": {"case": "{{case}}", "input": "{{input}}", "tenant": {"id": "${KEY_PROD}", "region": "${REGION}"}},
        "headers": {"Authorization": "Bearer ${AGENT_TOKEN}"},
    }
    watched.configure(target=target)
    monkeypatch.setenv("REGION", "north")
    for age, turn in (("old", "P"), ("new", "F")):
        for name in ("FUNCTION_CODE", "KEY_PROD", "AGENT_TOKEN"):
            monkeypatch.setenv(name, f"{age}-hush-{name.lower()}")
        watched.behave(a=turn)
        ran = watched.night()

    ((_, data),) = ran.events
    assert data["changes"] == [
        {
            "what": "target",
            "before": {"url": "${FUNCTION_CODE}: old value", "body": "${KEY_PROD}: old value"},
            "after": {"url": "${FUNCTION_CODE}: new value", "body": "${KEY_PROD}: new value"},
        }
    ]
    assert watched.agent.requests[-1].path == "/run?code=new-hush-function_code"
    assert "hush" not in everything_stored(watched)


def test_the_hashes_of_one_value_differ_between_databases(watched, tmp_path, monkeypatch):
    monkeypatch.setenv("REGION", "north")
    watched.configure(target={"url": watched.agent.url + "/${REGION}"})
    versions = set()
    for name in ("one", "one", "two"):
        watched.workspace.database_url = f"sqlite:///{tmp_path}/{name}.db"
        watched.night()
        versions |= {row.version for row in watched.write(lambda c: c.execute(tables.targets.select()).all())}

    assert len(versions) == 2


@pytest.mark.parametrize(
    ("key", "value", "shown"),
    [
        ("url", "https://a.test/run?code=hush&hush", "https://a.test/run?code=[redacted]&[redacted]"),
        (
            "url",
            "https://me:hush@long-name-of-a-host.test/v1/hush-hush-hush-hush",
            "https://[redacted]@long-name-of-a-host.test/v1/[redacted]",
        ),
        (
            "body",
            {"key": "hush", "pins": [1234], "stream": True},
            {"key": "[redacted]", "pins": ["[redacted]"], "stream": True},
        ),
        ("body", '{"key": "hush…', "[redacted]"),
        ("concurrency", 9, 9),
    ],
)
def test_whatever_could_have_been_a_variable_is_masked_in_a_row_of_the_release(key, value, shown):
    assert masked_old_value(key, value) == shown


def test_two_rows_of_the_release_show_that_a_key_differs_and_neither_value():
    before, after = ({"type": "http", "body": {"key": f"hush-{n}"}, FILLED_IN: True} for n in (1, 2))

    edits = target_edits(before, after)

    assert (list(edits), "hush" in json.dumps(edits)) == (["body"], False)
