"""What is particular to one of the frameworks that evald watches."""

import pytest

from tests.support.variants import calls, says, script
from tests.targets.asking import calls_of

LOOK = ("look", {"number": 1})
DONE = says("Done.")
NESTED = script(calls(LOOK), DONE)


def test_a_pydantic_ai_delegate_is_seen_even_with_its_instrumentation_off(variants):
    turn = variants.ask("on_pydantic_ai:agent", calls(("delegate_untraced", {"request": NESTED})), DONE)

    assert (calls_of(turn), turn.hidden_calls) == (["delegate_untraced:ok", "untraced/look:ok"], None)


def test_a_context_that_doesnt_fit_the_agents_type_is_an_error_that_says_so(variants):
    raised = variants.ask("on_pydantic_ai:agent", DONE, context={"plan": ["gold"]})

    assert "`context` doesn't make a Customer" in raised.error


@pytest.mark.parametrize("framework", ["on_pydantic_ai", "on_adk"])
def test_a_result_that_no_hook_saw_shows_its_own_calls(variants, framework):
    turn = variants.ask(f"{framework}:unwatched", calls(LOOK, text="One moment."), DONE)

    assert (calls_of(turn), turn.shown_texts, turn.usage.total) == (["look:ok"], ["One moment.", "Done."], 220)
    assert turn.hidden_calls is None


def test_adk_events_that_no_hook_saw_hide_the_calls_of_an_agent_tool(variants):
    turn = variants.ask("on_adk:unwatched", calls(("delegate", {"request": NESTED})), DONE)

    assert "delegate may run an agent" in turn.hidden_calls


def test_a_call_that_a_tool_guardrail_rejects_is_refused_at_any_depth(variants):
    guarded = calls(("guarded", {"number": 1}))

    turn = variants.ask("on_openai_agents:agent", guarded, calls(("delegate", {"input": script(guarded, DONE)})), DONE)

    assert calls_of(turn) == ["guarded:refused", "delegate:ok", "helper/guarded:refused"]


@pytest.mark.parametrize("name", ["agent", "function"])
def test_an_output_guardrail_blocks_and_the_calls_before_it_are_kept(variants, name):
    turn = variants.ask(f"on_openai_agents:{name}", calls(LOOK), says("The secret."))

    assert (turn.ends, turn.shown_texts, calls_of(turn)) == ("blocked", [""], ["look:ok"])
    assert "no_secrets" in turn.end_reason


def test_a_function_that_turns_the_sdks_tracing_off_still_shows_a_raised_tool(variants):
    turn = variants.ask("on_openai_agents:function_without_tracing", calls(LOOK, "fail_softly"), DONE)

    assert (calls_of(turn), turn.hidden_calls) == (["look:ok", "fail_softly:error"], None)
    assert turn.tool_calls[0].arguments == {"number": 1}


def test_calls_and_texts_that_middleware_removes_from_the_state_are_kept(variants):
    turn = variants.ask("on_langgraph:forgetful", calls(LOOK, text="One moment."), DONE)

    assert (calls_of(turn), turn.shown_texts) == (["look:ok"], ["One moment.", "Done."])


def test_a_checkpointer_with_no_async_methods_keeps_the_session(variants):
    _, second = variants.converse("on_langgraph:with_sync_saver", script(DONE), script(says("$turns")))

    assert second.output == "2"


def test_a_graph_with_no_messages_takes_its_question_and_context_and_gives_its_answer(variants):
    turn = variants.ask("on_langgraph:rag", DONE, context={"plan": "gold"})

    assert (turn.output, calls_of(turn)) == ("gold: Done.", ["look:ok"])


def test_a_cut_off_text_that_a_node_passes_on_is_an_error(variants):
    assert "unfinished" in variants.ask("on_langgraph:rag", says("Half", finish_reason="length")).error


def test_a_state_with_no_plain_answer_is_an_error_that_names_the_cure(variants):
    assert "wrote outline, sections. Name one `answer`" in variants.ask("on_langgraph:drafts").error


def test_an_entrypoint_takes_the_text(variants):
    assert variants.ask("on_langgraph:functional", DONE).output == "Done."


def test_the_next_turn_answers_a_nodes_question(variants):
    first, second = variants.converse("on_langgraph:asking", "Where is it?", "7")

    assert (first.ends, first.output) == ("paused", "Which order?")
    assert (second.ends, second.output) == ("answered", "Order 7 has shipped.")


def test_a_tool_that_a_node_runs_by_hand_hides_calls(variants):
    turn = variants.ask("on_langgraph:by_hand", calls(LOOK))

    assert calls_of(turn) == ["look:ok"]
    assert "no LangChain tool ran" in turn.hidden_calls


def test_the_input_is_never_taken_for_a_graphs_answer(variants):
    (turn,) = variants.converse("on_langgraph:silent", "Hello.")

    assert (turn.ends, turn.output) == ("unanswered", "")


@pytest.mark.parametrize("number", [13, 14], ids=["callback", "plugin"])
def test_a_call_that_is_answered_in_its_tools_place_is_refused(variants, number):
    turn = variants.ask("on_adk:agent", calls(("look", {"number": number}), LOOK), DONE)

    assert calls_of(turn) == ["look:refused", "look:ok"]


def test_a_long_running_tool_with_no_result_is_a_pause(variants):
    turn = variants.ask("on_adk:agent", calls("ask_manager"), DONE)

    assert (turn.ends, calls_of(turn)) == ("paused", ["ask_manager:paused"])


def test_the_last_agent_of_a_sequence_answers(variants):
    first = {"by": "are first"}

    turn = variants.ask(
        "on_adk:sequence", calls(LOOK, **first), says("Draft.", **first), says("Done.", by="are second")
    )

    assert (calls_of(turn), turn.shown_texts) == (["first/look:ok"], ["Draft.", "Done."])


@pytest.mark.parametrize(("name", "call"), [("workflow", "first/look:ok"), ("runner", "look:ok")])
def test_an_adk_workflow_or_runner_is_a_target(variants, name, call):
    turn = variants.ask(f"on_adk:{name}", calls(LOOK), DONE)

    assert (calls_of(turn), turn.shown_texts, turn.hidden_calls) == ([call], ["Done."], None)


def test_a_function_that_resumes_a_graph_shows_each_call_in_its_own_turn(variants):
    first, second = variants.converse(
        "on_langgraph:resuming_function", script(calls(LOOK), calls("risky"), DONE), "Yes."
    )

    assert (first.ends, calls_of(first)) == ("paused", ["look:ok", "risky:paused"])
    assert (second.output, calls_of(second), second.hidden_calls) == ("Done.", ["risky:ok"], None)


def test_a_delegate_that_an_output_function_runs_is_a_member(variants):
    careful = ("delegate_carefully", {"request": script(calls("fail"), DONE)})

    turn = variants.ask("on_pydantic_ai:handing_over", calls(careful), calls(("hand_over", {"request": NESTED})))

    assert (turn.output, turn.hidden_calls) == ("Done.", None)
    assert calls_of(turn) == ["delegate_carefully:ok", "careful/fail:error", "hand_over:ok", "helper/look:ok"]


def test_instrumentation_that_is_set_up_late_hides_the_calls_of_one_turn(variants):
    inputs = [script(calls("instrument"), DONE), NESTED, NESTED]

    _, second, third = variants.converse("on_pydantic_ai:agent", *inputs)

    assert "instrumentation was replaced" in second.hidden_calls
    assert (calls_of(third), third.hidden_calls) == (["look:ok"], None)


@pytest.mark.parametrize("framework", ["on_pydantic_ai", "on_openai_agents", "on_langgraph"])
def test_a_worker_that_serves_several_turns_gives_none_the_others_calls(variants, framework):
    def conversation(request, is_second):
        return [script(calls(("job", {"request": request, "is_second": is_second})), calls("linger"), says("Done."))]

    looks = script(calls(("look", {"number": 1})), says("Seen."))
    both = [conversation(script(says("Idle.")), False), conversation(looks, True)]

    (first,), (second,) = variants.side_by_side(f"{framework}:with_worker", both)

    assert [call.name for call in first.tool_calls] == ["job", "linger"]
    assert "background task" in second.hidden_calls


def test_a_function_may_return_a_stream_that_it_has_read(variants):
    turn = variants.ask("on_pydantic_ai:streamed", calls(("look", {"number": 1})), says("Seen."))

    assert (turn.output, [call.name for call in turn.tool_calls]) == ("Seen.", ["look"])
