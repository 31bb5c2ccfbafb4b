from agno.models.response import ToolExecution
from agno.run.agent import RunOutput
from agno.run.base import RunStatus

from evald.evals.answers import read_answer
from evald.records.transcript import InterimText, ToolCall, Transcript, join_turns
from tests.targets.asking import calls_of


def run(run_id, status=RunStatus.completed, **flags):
    pay = ToolExecution(tool_call_id="pay:0", tool_name="pay", tool_args={"bill": 7}, **flags)
    return RunOutput(run_id=run_id, status=status, tools=[pay], content="Paid.")


def test_different_runs_each_count_a_call_whose_id_they_share():
    assert calls_of(read_answer([run("a"), run("b")], "runs").transcript) == ["pay:ok"] * 2


def test_a_continuation_takes_the_place_of_its_paused_run():
    paused = run("a", RunStatus.paused, requires_confirmation=True)

    answer = read_answer([paused, run("a")], "runs")

    assert (calls_of(answer.transcript), answer.problem) == (["pay:ok"], None)
    assert "pay is waiting" in read_answer([paused, run("b")], "runs").problem


def test_replies_in_the_evald_format_count_a_repeated_id_once():
    reply = {"output": "Paid.", "tool_calls": [{"id": "1", "name": "pay"}]}

    assert calls_of(read_answer([reply, reply], "replies").transcript) == ["pay:ok"]


def test_a_conversation_keeps_its_turns():
    first = Transcript("Which?", [ToolCall("look", {})], input="Pay.", interim_texts=(InterimText("Wait.", 0),))
    second = Transcript("No.", [], input="All.", seconds=1.5, reasoning="Hm.", ends="blocked", end_reason="a policy")
    conversation = join_turns([first, second])

    assert read_answer(conversation, "given").transcript == conversation


def test_given_text_has_its_reasoning_kept_apart():
    transcript = read_answer("<think>Oslo?</think>Bern", "output").transcript

    assert (transcript.output, transcript.reasoning) == ("Bern", "Oslo?")


def test_a_reply_that_reports_a_failure_has_no_verdict():
    assert "overloaded" in read_answer({"output": "Sorry.", "error": "overloaded"}, "output").problem
