import asyncio
import contextvars
import json
import shutil
import subprocess
import sys
import threading
import time
from dataclasses import fields

import pytest

from evald import Case, NoVerdict, acli, arun_cases, cli, run_cases
from evald.store.runs import get_run
from tests.support.rig import RIG

RIG_STATUSES = {
    **dict.fromkeys(("factorial", "two_steps_strict", "recovers_from_tool_error"), "pass"),
    **dict.fromkeys(("team_news", "nested_team_news"), "pass"),
    **dict.fromkeys(("tool_raises", "call_refused", "judge_says_no"), "fail"),
    **dict.fromkeys(("run_pauses", "provider_down", "too_slow"), "error"),
}


@pytest.fixture
def rig_file(workspace, model_url):
    """The rig's evals file, with its import changed and nothing else."""
    text = (RIG / "cases.py").read_text()
    assert text.count("from agno.eval import") == 1
    workspace.write("cases.py", text.replace("from agno.eval import", "from evald import"))
    shutil.copy(RIG / "agentos.py", workspace.folder)
    workspace.env |= {"MODEL_URL": model_url, "HOOK_LOG": str(workspace.folder / "hooks.log")}
    return workspace


@pytest.fixture
def case(rig):
    defaults = {"input": "What is 2+2?", "agent": rig["calculator"], "expected_tool_calls": ("add",)}
    return lambda name="sum", **keys: Case(name=name, **defaults | keys)


def test_an_evals_file_runs_as_a_script(rig_file):
    command = [sys.executable, "cases.py", "--json-output", "out/report.json"]
    done = subprocess.run(command, cwd=rig_file.folder, env=rig_file.env, capture_output=True, text=True)

    assert done.returncode == 1, done.stderr
    report = json.loads((rig_file.folder / "out/report.json").read_text())
    assert {each["name"]: each["status"] for each in report["cases"]} == RIG_STATUSES
    assert "5/11 passed, 3 failed, 3 errored" in done.stdout
    assert "teardown f-1 too_slow passed=False timed_out=True" in (rig_file.folder / "hooks.log").read_text()


def test_the_same_file_runs_under_evald_run(rig_file):
    status, report = rig_file.report("cases.py", "--name", "factorial", "--name", "judge_says_no")

    assert (status, [each["status"] for each in report["cases"]]) == (1, ["pass", "fail"])
    assert "teardown f-1 factorial passed=True" in (rig_file.folder / "hooks.log").read_text()


def test_a_case_and_its_report_have_agnos_fields(case, judge_model):
    from agno import eval as agno

    cases = [case(criteria='Mentions "4"', judge_model=judge_model, judge_mode="numeric", session_id="s")]
    (ours,), (theirs,) = run_cases(cases).to_dict()["cases"], agno.run_cases(cases).to_dict()["cases"]

    assert [field.name for field in fields(Case)] == [field.name for field in fields(agno.Case)]
    del theirs["duration_seconds"]
    assert ours["passed"] and {key: ours[key] for key in theirs} == theirs


def test_hooks_see_each_case_in_silence_even_inside_an_event_loop(case, capsys):
    seen = []

    async def script():
        return run_cases(
            [case(tags=("smoke",)), case("other")],
            tag="smoke",
            on_case_start=lambda each: seen.append(each.name),
            on_run_event=lambda _, event: seen.append(event.event),
            on_case_end=lambda _, result: seen.append(result.passed),
        )

    asyncio.run(script()).assert_passed()
    assert (seen[0], seen[-1]) == ("sum", True) and "ToolCallStarted" in seen
    assert capsys.readouterr() == ("", "")


def boom(*_):
    raise RuntimeError("boom")


@pytest.mark.parametrize("hook", ["setup", "teardown", "on_case_start", "on_run_event", "on_case_end"])
def test_a_hook_that_fails_is_an_error_that_names_it(case, hook):
    own, suites = ({hook: boom}, {}) if not hook.startswith("on_") else ({}, {hook: boom})

    suite = run_cases([case(**own)], **suites)

    assert (suite.status, suite.errored) == ("FAIL", 1)
    assert suite.results[0].error.count(f"{hook} failed: RuntimeError: boom") == 1
    with pytest.raises(NoVerdict):
        suite.assert_passed()


def test_a_wrong_answer_stays_wrong_when_its_teardown_fails(case):
    (result,) = run_cases([case(input="Hello", teardown=boom)]).results

    assert result.status == "fail" and "add was never executed" in result.reason and "teardown" in result.error


def test_teardown_runs_when_the_suite_is_cancelled(case):
    torn_down, later = [], []

    async def script():
        slow = case(input="sleep 30", setup=lambda: "fixture", teardown=lambda *given: torn_down.append(given))
        started = asyncio.Event()
        cases = [slow, case("later", setup=lambda: later.append("ran"))]
        running = asyncio.create_task(arun_cases(cases, on_run_event=lambda *_: started.set()))
        await started.wait()
        running.cancel()
        await asyncio.wait([running])

    asyncio.run(script())

    assert [(context, result.passed) for context, result in torn_down] == [("fixture", False)]
    assert not later


def test_a_sync_setup_that_outlives_a_cancellation_is_torn_down(case):
    began, cancelled, torn_down = threading.Event(), threading.Event(), []

    def setup():
        began.set()
        cancelled.wait()
        return "fixture"

    async def script():
        hooked = case(setup=setup, teardown=lambda context, result: torn_down.append((context, result.error)))
        running = asyncio.create_task(arun_cases([hooked]))
        await asyncio.to_thread(began.wait)
        running.cancel()
        cancelled.set()
        await asyncio.wait([running])
        return running.cancelled()

    assert asyncio.run(script())
    assert torn_down == [("fixture", "the trial was interrupted")]


def test_the_cases_after_a_cancelled_run_are_skipped_and_stored_as_such(case, workspace):
    def cancel(cancelled, event):
        if event.event == "RunStarted":
            cancelled.agent.cancel_run(event.run_id)

    suite = run_cases([case(), case("later")], on_run_event=cancel, db=workspace.database_url)

    assert [(result.status, result.skipped) for result in suite.results] == [("error", False), ("skipped", True)]
    with workspace.database() as database, database.reading() as connection:
        assert get_run(connection, suite.run_id).summary.skipped == 1


@pytest.mark.parametrize("hooks", [{}, {"on_run_event": lambda *_: None}], ids=["whole", "streamed"])
def test_a_run_that_fails_pauses_or_times_out_has_no_verdict(case, rig, hooks):
    cases = [
        case(input="provider error 500"),
        case(input="Delete record 7.", agent=rig["approver"]),
        case(input="sleep 30", timeout_seconds=0.2),
    ]

    failed, paused, late = (result.error for result in run_cases(cases, **hooks).results)

    assert failed.startswith("the run ended with an error") and "delete_record is waiting" in paused
    assert late == "timed out after 0.2 s"


def test_a_scorer_decides_and_one_that_raises_gives_no_verdict(case):
    from agno.scorer import CodeScorer

    holds = CodeScorer(lambda run, expected: expected in run.content)
    cases = [case(scorer=holds, expected="4"), case(scorer=holds, expected="five"), case(scorer=CodeScorer(boom))]

    results = run_cases(cases).results

    assert [result.status for result in results] == ["pass", "fail", "error"]
    assert results[0].score.value == 1


def test_a_fault_in_the_last_case_is_found_before_the_first_runs(case, monkeypatch):
    for variable in ("GOOGLE_API_KEY", "GEMINI_API_KEY"):
        monkeypatch.delenv(variable, raising=False)
    ran = []
    cases = [case(setup=lambda: ran.append(1)), case("judged", criteria="x", judge_model="google:gemini")]

    with pytest.raises(ValueError, match=r"'judged'.*OpenAI-compatible"):
        run_cases(cases)
    assert not ran


def test_an_empty_selection_does_not_pass(case):
    suite = run_cases([case()], tag="typo")

    assert suite.status == "FAIL"
    with pytest.raises(NoVerdict, match="no case was selected"):
        suite.assert_passed()


@pytest.mark.parametrize(
    ("argv", "status", "words"),
    [
        (["--list"], 0, "120 s"),
        (["-v", "--name", "sum"], 0, "Tool Calls"),
        (["--name", "sun"], 2, "Did you mean `sum`?"),
        (["--tag", "typo"], 2, "No cases selected"),
        (["--timeout", "0"], 2, "`timeout_seconds` should be greater than 0"),
        (["--nonsense"], 2, "unrecognized arguments"),
    ],
)
def test_the_command_returns_its_status_and_never_raises(case, capsys, argv, status, words):
    assert cli([case()], argv=argv) == status
    assert words in "".join(capsys.readouterr())


def test_mcp_toolkits_are_connected_for_the_run_and_one_that_fails_stops_it(case, capsys):
    class Toolkit:
        def __init__(self, works):
            self.works, self.initialized, self.closed = works, False, False

        async def connect(self):
            self.initialized = self.works

        async def close(self):
            self.closed = True

    good, states = Toolkit(True), []
    cases = [case(setup=lambda: states.append((good.initialized, good.closed)))]

    assert asyncio.run(acli(cases, argv=[], mcp_tools=[good])) == 0
    assert cli(cases, argv=[], mcp_tools=[Toolkit(False)]) == 2
    assert states == [(True, False)] and good.closed
    assert "did not connect" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"agent": None}, "needs one of"),
        ({"agent": print}, "needs an Agno Agent"),
        ({"expected_tool_calls": ()}, "has no checks"),
        ({"judge_mode": "stars"}, "neither binary nor numeric"),
        ({"judge_mode": "numeric", "judge_threshold": 0}, "isn't from 1 to 10"),
    ],
)
def test_a_case_that_could_not_be_graded_is_refused(case, keys, message):
    with pytest.raises(ValueError, match=message):
        case(**keys)


def test_watching_a_team_changes_neither_its_answer_nor_its_verdict(rig, tmp_path):
    rig["news-team"].stream_member_events = False
    delegates = {"expected_tool_calls": ("delegate_task_to_member",)}
    cases = [
        Case(name="nested", team=rig["newsroom"], input="Any news?", **delegates),
        Case(name="quiet", team=rig["news-team"], input="Any news? member outage", **delegates),
    ]

    def outcomes(*flags):
        cli(cases, argv=[*flags, "--json-output", str(tmp_path / "report.json")])
        return [
            (each["status"], each["output"]) for each in json.loads((tmp_path / "report.json").read_text())["cases"]
        ]

    plain = outcomes()

    assert [status for status, _ in plain] == ["pass", "error"]
    assert outcomes("-v") == plain


def test_tags_select_as_they_do_for_evald_run(case, capsys):
    cases = [case(tags=("Smoke",)), case("listed", tags="release, SMOKE"), case("other")]

    assert [result.name for result in run_cases(cases, tag="smoke").results] == ["sum", "listed"]
    assert cli(cases, argv=["--tag", "smoke", "--tag", "smok", "--list"]) == 0
    assert capsys.readouterr().err == "warning: no selected case has the tag `smok`.\n"


def test_async_hooks_share_a_task_with_the_agent(case):
    variable = contextvars.ContextVar("fixture")

    async def setup():
        return variable.set("open")

    async def teardown(token, _):
        variable.reset(token)  # Only the context that set it may.

    run_cases([case(setup=setup, teardown=teardown)]).assert_passed()


def test_an_agent_that_blocks_the_event_loop_past_its_timeout_has_no_verdict(case, rig):
    rig["calculator"].post_hooks = [lambda: time.sleep(1.2)]

    (result,) = run_cases([case(timeout_seconds=1)]).results

    assert (result.status, result.timed_out, result.error) == ("error", True, "timed out after 1 s")
