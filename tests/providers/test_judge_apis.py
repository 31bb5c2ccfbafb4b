import json

import pytest
from pydantic import ValidationError

from evald.judge.config import JudgeConfig
from tests.checks.test_judge import judged
from tests.formats import samples as s
from tests.providers.mocks import VERDICT
from tests.support.servers import answer, in_turn

NO = json.dumps({"reason": "A draft.", "passed": False})
REFUSAL = s.wire(s.response_says("")) | {"content": [{"type": "refusal", "refusal": VERDICT}]}


def incomplete(reason):
    return s.response(s.response_says(VERDICT)) | {"status": "incomplete", "incomplete_details": {"reason": reason}}


def of_claude(stop_reason):
    return {"content": [{"type": "text", "text": VERDICT}], "stop_reason": stop_reason}


def of_gemini(finish_reason):
    return {"candidates": [{"content": {"parts": [{"text": VERDICT}]}, "finishReason": finish_reason}]}


def test_by_responses_the_verdict_is_the_final_message_alone(new_server):
    thought = {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": NO}]}
    server = new_server(s.response(thought, s.response_says(NO, phase="commentary"), s.response_says(VERDICT)))

    judgement = judged(server, api="responses")

    assert (judgement.verdict.passed, judgement.tokens, server.requests[0].path) == (True, 10, "/responses")


@pytest.mark.parametrize(("setting", "sent"), [(False, None), ("json_object", {"format": {"type": "json_object"}})])
def test_by_responses_a_server_can_do_without_a_schema(new_server, setting, sent):
    server = new_server(s.response(s.response_says(VERDICT)))

    assert judged(server, api="responses", structured_output=setting).verdict.passed
    assert server.requests[0].json.get("text") == sent
    assert "JSON" in json.dumps(server.requests[0].json["input"])


@pytest.mark.parametrize(
    ("api", "reply", "words"),
    [
        ("responses", incomplete("max_output_tokens"), "it was cut off"),
        ("responses", incomplete("content_filter"), "it refused"),
        ("responses", s.response(s.wire(s.response_says(VERDICT)) | {"status": "incomplete"}), "it was cut off"),
        ("responses", s.response(REFUSAL), "it refused"),
        ("responses", s.response(s.response_says(VERDICT)) | {"status": "failed"}, "the response failed"),
        ("responses", s.response(), "it isn't JSON"),
        ("anthropic", of_claude("max_tokens"), "it was cut off"),
        ("anthropic", of_claude("refusal"), "it refused"),
        ("gemini", of_gemini("MAX_TOKENS"), "it was cut off"),
        ("gemini", of_gemini("SAFETY"), "it refused"),
        ("gemini", {"promptFeedback": {"blockReason": "SAFETY"}}, "it refused"),
        *((api, reply, "it isn't a") for api in ("responses", "anthropic", "gemini") for reply in ([], {"a": 1})),
    ],
)
def test_a_reply_that_is_not_whole_gives_no_verdict(new_server, api, reply, words):
    verdict = judged(new_server(reply), api=api, attempts=1).verdict

    assert verdict.passed is None
    assert words in verdict.reason


def test_the_simulated_user_is_played_by_responses_too(workspace, new_server):
    judge = new_server(in_turn(*(s.response(s.response_says(words)) for words in ("It is 1042.", "[DONE]"))))
    target = {"type": "http", "url": new_server(answer("ok")).url}
    workspace.configure(target, judge={"model": "m", "url": judge.url, "api": "responses"})
    user = {"goal": "Find order 1042.", "max_turns": 3}
    workspace.suite([{"name": "a", "input": "Hi", "simulated_user": user, "output": {"contains": "ok"}}])

    result = workspace.run().only

    assert (result["status"], [turn["input"] for turn in result["turns"]]) == ("pass", ["Hi", "It is 1042."])
    assert set(judge.requests[0].json) == {"model", "input"}


def test_another_providers_api_needs_its_url():
    with pytest.raises(ValidationError, match="needs a `url`"):
        JudgeConfig(model="claude", api="anthropic")
