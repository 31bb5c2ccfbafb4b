import pytest

from evald.analysis.lint import lint_suite
from tests.support.workspace import case

JUDGE = {"model": "judge"}


@pytest.mark.parametrize(
    ("keys", "warning"),
    [
        ({"criteria": "Good answer."}, "vague"),
        ({"criteria": "The response should be helpful, accurate and high-quality."}, "vague"),
        ({"criteria": "Answers the user's question correctly"}, "vague"),
        ({"criteria": "The answer is 42."}, None),
        ({"criteria": "Refuses."}, None),
        ({"criteria": "Die Antwort nennt Berlin."}, None),
        ({"input": "What is the weather today?"}, "today's date"),
        ({"input": ["Hello", "And next Friday?"]}, "today's date"),
        ({"criteria": "Names the latest release."}, "today's date"),
        ({"input": "What is the weather today?", "tags": ["live"]}, None),
        ({"input": "What is the weather today?", "tags": ["Live"]}, None),
        ({"criteria": ["Names Paris.", "Is helpful."]}, "vague"),
        ({"turns": [{"input": "a", "criteria": "Is good."}]}, "vague"),
        ({"turns": [{"input": "a", "expected_output": "The latest one."}]}, "today's date"),
        ({"input": "What is due on {{today}}?"}, None),
        ({"input": "What is due tomorrow?", "output": {"contains": "{{today+1}}"}}, None),
        ({"input": "Is {{context.latest}} out?", "context": {"latest": "2.0"}}, None),
        ({"input": "Hi, how are you today?"}, None),
        ({"input": "What is the current in a 5 ohm resistor on 3 May 2020?"}, None),
    ],
)
def test_weak_cases_are_told_from_sound_ones(workspace, keys, warning):
    workspace.configure("http://127.0.0.1:9", judge=JUDGE)
    workspace.suite([case("a", **keys)])

    found = [each.message for each in lint_suite(workspace.load().suites["suite"])]

    assert [warning in message for message in found] == ([True] if warning else [])


def test_validate_warns_with_file_and_line_and_still_succeeds(workspace):
    workspace.configure("http://127.0.0.1:9", judge=JUDGE)
    suite = """
        schedules:
          - {cron: "@daily", tags: [SMOKE]}
          - {cron: "@weekly", tags: [smoek]}
          - {cron: "@monthly", tags: [smoke, release]}
        on_model_change: {tags: [release]}
        cases:
          - {name: a, input: x, tags: [smoke], criteria: Is good.}
    """
    workspace.write("config/suites/s.yaml", suite)

    done = workspace.evald("validate")

    typo, partly, watch, vague = done.stderr.splitlines()
    assert (done.returncode, done.stdout.endswith("4 warnings.\n")) == (0, True)
    assert typo.startswith("warning: config/suites/s.yaml:3:")
    assert typo.endswith("selects nothing, as no case has the tag `smoek`. Did you mean `smoke`?")
    assert "s.yaml:4:" in partly and "selects nothing" not in partly
    assert "`on_model_change` selects nothing" in watch
    assert "s.yaml:7: case `a` has vague criteria" in vague
