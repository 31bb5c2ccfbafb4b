import json
import re

import jsonschema
import pytest
import yaml

from evald.config.json_schema import json_schema
from tests.support.needs import ROOT
from tests.support.workspace import case


def faults(data, kind=None):
    return [error.message for error in jsonschema.Draft202012Validator(json_schema(kind)).iter_errors(data)]


def described_keys(schema):
    """Each key of each mapping, with its description."""
    for name, definition in schema["$defs"].items():
        for key, value in definition.get("properties", {}).items():
            yield f"{name}.{key}", value.get("description")


def documented_files():
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]:
        for block in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL):
            data = yaml.safe_load(block)
            if page.name != "plugins.md" and isinstance(data, dict) and {"cases", "environments", "notify"} & set(data):
                yield data


@pytest.mark.parametrize("arguments", [[], ["config"], ["suite"], ["case"]])
def test_the_command_prints_a_valid_schema_and_needs_no_config(workspace, arguments):
    done = workspace.evald("schema", *arguments)

    assert done.returncode == 0
    jsonschema.Draft202012Validator.check_schema(json.loads(done.stdout))


def test_every_key_has_a_description():
    keys = dict(described_keys(json_schema()))

    assert {"Case.max_tokens", "Suite.cases", "HttpTarget.body", "PagerDutyChannel.routing_key"} <= set(keys)
    assert [key for key, description in keys.items() if not description] == []


def test_the_starter_and_the_examples_in_the_docs_fit():
    config, suite = (
        yaml.safe_load((ROOT / "config" / n).read_text()) for n in ("evald.yaml", "suites/calculator.yaml")
    )
    examples = list(documented_files())

    assert faults(config) == faults(config, "config") == faults(suite) == faults(suite, "suite") == []
    assert len(examples) >= 5 and [fault for data in examples for fault in faults(data)] == []


def test_the_shorthands_that_the_loader_takes_fit(workspace):
    target = {"type": "http", "url": "http://127.0.0.1:9", "concurrency": "${WORKERS:-2}"}
    workspace.configure(
        target,
        environment={"setup": {"command": [True]}},
        judge={"model": 4, "structured_output": False},
        notify={"type": "slack", "url": "http://127.0.0.1:9", "events": "cases.failed, run.errored"},
    )
    cases = [
        case("a", tags="smoke, release", input=["one", 2], expected_tool_calls="t, u", output={"contains": 42}),
        case("b", expected_tool_calls=[{"name": "t", "times": 2}], expected_tool_call_arguments={"t": {"n": 1}}),
        case("c", mute={"reason": "known", "until": "15/01/2027"}, tags=None),
        {"input": "no name", "max_seconds": 1},
        {"turns": ["hi", {"input": "ho", "output": {"contains_any": ["a", "b"], "number": "1,500"}}]},
    ]
    defaults = {"forbidden_tool_calls": "delete_*", "output": {"ignore_case": True}}
    workspace.suite(cases, defaults=defaults, confirm=False, on_model_change="yes", schedules={"cron": "@daily"})
    workspace.load()

    for file in ("evald.yaml", "suites/suite.yaml"):
        assert faults(yaml.safe_load((workspace.folder / "config" / file).read_text())) == []


@pytest.mark.parametrize(
    "data",
    [
        {"cases": [case("a", expected_tool_call=["t"])]},
        {"cases": [{"name": "a", "max_seconds": 1}]},
        {"cases": [case("a", max_seconds="soon")]},
        {"cases": [case("a")], "trials": 0},
        {"cases": [case("a")], "defaults": {"input": "hi"}},
        {"cases": [{"turns": [{"input": "a", "tags": "x"}]}]},
        {"environments": {"e": {"targets": {"t": {"type": "htp", "url": "x"}}}}},
        {"environments": {"e": {"targets": {"t": {"type": "http", "url": "x", "agent": "a"}}}}},
        {"environments": {"e": {"targets": {"t": {"type": "http", "url": "x", "format": "xml"}}}}},
        {"notify": [{"type": "pagerduty"}]},
        {"retention": 30},
    ],
)
def test_a_mistake_does_not_fit(data):
    assert faults(data)
