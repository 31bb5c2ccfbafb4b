import pytest

from evald.analysis.causes import Findings, explain
from evald.records.case_history import healthy_stretch
from evald.records.results import Outcome

STEADY = "P" * 60


def findings(record="F", **keys):
    outcome = Outcome(position=0, name="a", case_version="v", status="fail", reason="wrong", record=record)
    return Findings(outcome=outcome, last_good_run="0123456789" if keys.get("past") else None, **keys)


@pytest.mark.parametrize(
    ("found", "cause"),
    [
        pytest.param(findings(usual=STEADY, fresh="FFF"), "regression", id="broken outright"),
        pytest.param(findings(usual=STEADY, fresh="PF" * 6), "regression", id="half as good"),
        pytest.param(findings(usual="PF" * 30, fresh="PF" * 12), "flaky_agent", id="half, as ever"),
        pytest.param(findings(usual=STEADY, fresh="PPPPPP"), "flaky_agent", id="a rare slip"),
        pytest.param(findings(usual=STEADY, fresh="F"), "unknown", id="one fresh failure"),
        pytest.param(findings(usual=STEADY), "unknown", id="no fresh trial"),
        pytest.param(findings("FFFF", usual=STEADY), "regression", id="the run's own trials suffice"),
        pytest.param(findings("FFFF", usual=STEADY, fresh="P" * 6), "unknown", id="broken then, and well now"),
        pytest.param(findings("FFFF", usual=STEADY, fresh="P" * 6, moved_on="x"), "regression", id="rolled back"),
        pytest.param(findings(usual=STEADY, fresh="P" * 6, moved_on="x"), "unknown", id="another target passes"),
        pytest.param(findings(usual="P", since="FF", fresh="PFF" * 10), "flaky_agent", id="as its short record"),
        pytest.param(findings(usual="P", fresh="PFF" * 10), "unknown", id="one pass may have been luck"),
        pytest.param(findings(usual="P", since="FF", fresh="F" * 7), "regression", id="broken after one pass"),
        pytest.param(findings(usual="PPPPP", fresh="PF" * 15), "regression", id="five passes are no luck"),
        pytest.param(findings(usual="PPP", since="FF", fresh="P" * 9), "unknown", id="broken for runs, and fixed"),
        pytest.param(findings(fresh="F" * 10), "unknown", id="never passed"),
        pytest.param(findings(fresh="PPF" * 3), "flaky_agent", id="no past, and mixed"),
        pytest.param(findings(usual=STEADY, judged_again="PFPFP"), "flaky_judge", id="a wavering judge"),
        pytest.param(findings(usual=STEADY, judged_again="P" + "F" * 12, fresh="FFF"), "regression", id="one slip"),
    ],
)
def test_the_cause_follows_from_the_findings(found, cause):
    assert explain(found).cause == cause


def test_a_rare_forbidden_call_is_not_waved_through():
    explanation = explain(findings(usual=STEADY, fresh="P" * 6, called_forbidden_tool=True))

    assert "forbidden tool" in explanation.next_step


@pytest.mark.parametrize(
    ("records", "stretch"),
    [
        pytest.param([], range(0), id="no runs"),
        pytest.param(["F", "FF"], range(0), id="never passed"),
        pytest.param(["P", "FP", "P", "F", "P"], range(5), id="ordinary noise"),
        pytest.param(["P"] * 3 + ["F"] * 9, range(3), id="broken for nights"),
        pytest.param(["P"] * 30 + ["FFFPF", "F", "FF", "P"], range(30), id="lucky passes since it broke"),
        pytest.param(["F"] * 10 + ["P"] * 20, range(10, 30), id="fixed long ago"),
    ],
)
def test_a_cases_habit_leaves_out_the_runs_in_which_it_was_broken(records, stretch):
    assert healthy_stretch(records) == stretch
