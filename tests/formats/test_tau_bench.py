"""200 recorded runs of gpt-4o on the airline tasks of τ-bench.

The runs, their rewards and the published pass^k are by Yao, Shinn, Razavi and Narasimhan (Sierra, 2024).
"""

import json

from evald.formats import read_reply
from evald.runner.tool_errors import mark_errors
from tests.support.needs import reference, reference_rows
from tests.support.servers import answer

WRITING_TOOLS = (
    *("book_reservation", "cancel_reservation", "send_certificate"),
    *("update_reservation_baggages", "update_reservation_flights", "update_reservation_passengers"),
)


def key_of(run):
    return f"{run['task_id']}-{run['trial']}"


def test_replayed_rewards_give_the_published_pass_hat_k(workspace, new_server):
    rewards = json.loads(reference("tau-bench/outcomes.json").read_bytes())["gpt-4o-airline"]["rewards"]
    workspace.configure(new_server(lambda request: answer(f"reward {rewards[request.json['input']].pop()}")).url)
    workspace.suite([{"name": task, "input": task, "output": {"equals": "reward 1"}} for task in rewards], trials=4)

    figures = workspace.run().run.summary.pass_hat_k

    assert {k: round(value, 3) for k, value in figures.items()} == {"1": 0.420, "2": 0.273, "3": 0.220, "4": 0.200}
    assert not any(rewards.values())


def writing_case(run):
    """The task's writes with their arguments, and no other clean write."""
    writes = [action for action in run["actions"] if action["name"] in WRITING_TOOLS]
    arguments = {}
    for action in writes:
        arguments.setdefault(action["name"], []).append(action["kwargs"])
    counts = [{"name": name, "times": len(arguments.get(name, ()))} for name in WRITING_TOOLS]
    return {
        "name": key_of(run),
        "input": "go",
        "expected_tool_calls": counts,
        "expected_tool_call_arguments": arguments,
    }


def test_checks_on_the_writing_tools_agree_with_the_reward_on_190_of_200_runs(workspace, new_server):
    runs = {key_of(run): run for run in reference_rows("tau-bench/calls.jsonl")}

    def replay(request):
        made = runs[request.json["case"]]["calls"]
        calls = [{"name": c["name"], "arguments": c["kwargs"], "status": "error" if c["error"] else "ok"} for c in made]
        return answer("", *calls)

    workspace.configure(new_server(replay).url)
    workspace.suite([writing_case(run) for run in runs.values()])

    statuses = workspace.run().statuses

    agreed = sum(statuses[key] == ("pass" if run["reward"] else "fail") for key, run in runs.items())
    print(f"{agreed} of {len(runs)} agree")
    assert len(runs) == 200
    assert agreed >= 190


def test_the_openai_format_reads_every_call_of_the_40_whole_trajectories():
    calls = {key_of(run): run["calls"] for run in reference_rows("tau-bench/calls.jsonl")}
    trajectories = reference_rows("tau-bench/trajectories.jsonl")

    assert len(trajectories) == 40
    for run in trajectories:
        transcript = mark_errors(read_reply("openai", {"messages": run["messages"]}), "^Error")
        expected = [(c["name"], c["kwargs"], "error" if c["error"] else "ok") for c in calls[key_of(run)]]
        last = [message for message in run["messages"] if message["role"] == "assistant"][-1]
        assert [(call.name, call.arguments, call.status) for call in transcript.tool_calls] == expected
        assert transcript.output == (last["content"] or "")
