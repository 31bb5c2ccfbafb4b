import pytest

from evald.config.case import CaseConfig
from evald.config.faults import ConfigError
from evald.config.suite import SuiteSettings
from evald.suggestions import meant_key
from evald.targets import TARGETS
from tests.support.workspace import case

URL = "http://127.0.0.1:9/run"


def only_fault(workspace):
    with pytest.raises(ConfigError) as raised:
        workspace.load()
    (fault,) = raised.value.faults
    return fault


@pytest.mark.parametrize(
    ("written", "key"),
    [
        ("critera", "criteria"),
        ("tag", "tags"),
        ("naem", "name"),
        ("enviromnents", "environments"),
        ("expectedToolCalls", "expected_tool_calls"),
        ("Expected-Output", "expected_output"),
        ("expectedtoolcall", "expected_tool_calls"),
        ("tear_down", "teardown"),
        ("seconds_max", "max_seconds"),
        ("timeout", "timeout_seconds"),
        ("forbidden_tools", "forbidden_tool_calls"),
        ("expected_tool_call_args", "expected_tool_call_arguments"),
        ("retries", "retry"),
    ],
)
def test_a_typo_or_another_spelling_of_a_key_is_recognized(written, key):
    assert meant_key(written, ["input", "output", key]) == key


@pytest.mark.parametrize(
    ("written", "key"),
    [
        ("not_matches", "matches"),
        ("not_equals", "equals"),
        ("contains_none", "contains_any"),
        ("max_cost", "max_seconds"),
        ("max_tokens", "max_turns"),
        ("min_tokens", "max_tokens"),
        ("max_pass_rate", "min_pass_rate"),
        ("unexpected_tool_calls", "expected_tool_calls"),
        ("disallow_additional_tool_calls", "allow_additional_tool_calls"),
        ("disabled", "enabled"),
        ("expected_input", "expected_output"),
        ("timeout_ms", "timeout_seconds"),
        ("timeout", "on_timeout"),
        ("inexact_match", "exact_match"),
        ("---", "name"),
    ],
)
def test_a_key_that_means_something_else_is_not_suggested(written, key):
    assert meant_key(written, [key]) is None


def test_no_key_of_the_config_is_taken_for_another():
    models = [CaseConfig, SuiteSettings, *TARGETS.values()]
    keys = {key for model in models for key in model.config_keys()}

    assert {key: meant for key in keys if (meant := meant_key(key, keys - {key}))} == {}


@pytest.mark.parametrize(
    ("case_keys", "suite_keys", "advice"),
    [
        ({"not_contains": "x"}, {}, "`not_contains` goes under `output`."),
        ({"not_matches": "x"}, {}, "`not_matches` goes under `output`."),
        ({}, {"criteria": "x"}, "`criteria` goes in a case or under `defaults`."),
        ({"contain": "x"}, {}, "`contains` goes under `output`."),
        ({"output.equals": "x"}, {}, "`equals` goes under `output`."),
        ({"output": {"equals": "x", "max_seconds": 1}}, {}, "`max_seconds` goes beside `output`, not inside it."),
        ({"trials": 3}, {}, "`trials` goes at the top of the suite's file."),
        ({}, {"attempts": 3}, "`attempts` goes under `retry`."),
        ({}, {"max_tokens": 3}, "`max_tokens` goes under `budget`, or in a case"),
        ({"min_tokens": 3}, {}, "Choose from: name, "),
    ],
)
def test_a_key_at_the_wrong_level_is_told_where_it_goes(workspace, case_keys, suite_keys, advice):
    workspace.configure(URL)
    workspace.suite([case("a", **case_keys)], **suite_keys)

    assert only_fault(workspace).suggestion.startswith(advice)


def test_a_limit_on_a_models_tokens_is_not_taken_for_one_on_its_turns(workspace):
    workspace.configure({"type": "openai", "model": "m", "max_tokens": 100})
    workspace.suite([case("a")])

    fault = only_fault(workspace)

    assert fault.message == "unknown key `max_tokens`"
    assert "`max_turns`" not in fault.suggestion
