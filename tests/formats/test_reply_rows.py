"""Small replies that once got a wrong result, each model-labelled with the right one.

A row of replies.jsonl has:
- `case`, `right`, `reason_has`: case keys; the status, or those that will do; a regex that the reason must fit.
- `reply` or `replies`, and `format`: what an `http` target says in turn. `{"$http": [status, body]}` is a raw answer.
- `model` and `target`: instead, what the model of an `openai` target answers, and more keys of that target.
- `echo`: the model answers 400 unless this key of its message comes back in the next request.
- `judge` and `judge_config`: the judge's message, and more of its settings.
- `judge_refuses`, `judge_must_see`: it answers 400 to a request with this text; texts that its request must have.
"""

import json
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.servers import Reply, in_turn

ROWS = [json.loads(line) for line in Path(__file__).with_name("replies.jsonl").read_text(encoding="utf-8").splitlines()]


def raw(reply):
    return Reply(reply["$http"][1], reply["$http"][0]) if "$http" in reply else reply


def as_completion(said):
    message = {"content": said} if isinstance(said, str) else said
    if "choices" in message or "$http" in message:
        return raw(message)
    finish_reason = "tool_calls" if message.get("tool_calls") else "stop"
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish_reason}
    return {"model": "m", "choices": [choice], "usage": {"prompt_tokens": 5, "completion_tokens": 5}}


def model_script(row):
    next_reply = in_turn(*map(as_completion, row["model"]))

    def reply(request):
        own = [message for message in request.json["messages"] if message["role"] == "assistant"]
        if "echo" in row and own and own[0].get(row["echo"]) != row["model"][0][row["echo"]]:
            return Reply({"error": {"message": f"{row['echo']} must be sent back"}}, 400)
        return next_reply(request)

    return reply


def judge_script(row):
    def reply(request):
        if "judge_refuses" in row and row["judge_refuses"] in request.body.decode():
            return Reply({"error": {"message": f"{row['judge_refuses']} isn't supported"}}, 400)
        return as_completion(row["judge"])

    return reply


def target_of(row, new_server):
    if "model" in row:
        return {"type": "openai", "model": "m", "url": new_server(model_script(row)).url, **row.get("target", {})}
    server = new_server(in_turn(*map(raw, row.get("replies") or [row["reply"]])))
    return {"type": "http", "url": server.url, "format": row.get("format", "evald")}


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["id"])
def test_each_reply_gets_its_right_result(workspace, new_server, row):
    judge = new_server(judge_script(row))
    settings = {"judge": {"model": "j", "url": judge.url, **row.get("judge_config", {})}} if "judge" in row else {}
    workspace.configure(target_of(row, new_server), **settings)
    workspace.suite([{"name": "row", "input": "x", **row["case"]}])
    days = {datetime.now(UTC).date().isoformat()}

    result = workspace.run().only

    days.add(datetime.now(UTC).date().isoformat())
    right = [row["right"]] if isinstance(row["right"], str) else row["right"]
    assert result["status"] in right, result["reason"]
    assert re.search(row.get("reason_has", ""), result["reason"] or "")
    for text in row.get("judge_must_see", ()):
        assert any(text.replace("$today", day) in judge.requests[-1].body.decode() for day in days)
