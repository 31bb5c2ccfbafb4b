"""Adds what Agno's hooks saw to the reply of a run.

It adds keys of evald's own to the `agno` format: `called_by` on the run of an agent that a tool ran,
`dropped_tools` on any run, and `hidden_calls` and `shows_all_runs` at the top.
"""

from __future__ import annotations

from collections import Counter
from typing import Any

from ..exceptions import describe_exception
from ..plain import is_a
from .agno_hooks import SeenCall, SeenRun, Watch
from .agno_replies import Reply, reply_of, runs_within
from .recording import STRAY_CALL

UNSEEN_RUN = "an agent ran that evald couldn't watch; create it once, at the top level of its module"
GUARDRAIL_ERRORS = {"InputCheckError": "input_check_error", "OutputCheckError": "output_check_error"}


def failed_workflow(workflow: Any, run_id: str, error: Exception) -> Reply:
    """The reply for a workflow that raised, and so returned no run."""
    described = describe_exception(error)
    return {
        "run_id": run_id,
        "workflow_id": workflow.id,
        "status": "ERROR",
        "content": described["error"],
        "is_transient": described["transient"],
        "events": [{"error_type": kind} for name, kind in GUARDRAIL_ERRORS.items() if is_a(error, "agno", name)],
        "step_executor_runs": [],
    }


def _id_key(run: SeenRun) -> str:
    return "team_id" if is_a(run.agent, "agno", "Team") else "agent_id"


def _as_tool(call: SeenCall) -> Reply:
    return {"tool_name": call.name, "tool_args": call.arguments, "status": call.status}


def _dropped_tools(run: SeenRun, reply: Reply) -> list[Reply]:
    """The calls of a try that failed. With `retries` or a fallback model, a run may keep only its last try."""
    messages = [message for message in reply.get("messages", ()) if not message["from_history"]]
    requests = [call for message in messages for call in message["tool_calls"] or ()]
    shown = Counter(tool["tool_name"] for tool in reply["tools"] or ())
    shown |= Counter((call.get("function") or {}).get("name") for call in requests)
    dropped = []
    for call in reversed(run.calls):
        shown[call.name] -= 1
        if shown[call.name] < 0:
            dropped.append(_as_tool(call))
    return dropped[::-1]


def _unfinished(run: SeenRun) -> Reply:
    """A run that is in no result, and whose model never answered."""
    return {
        "run_id": None,
        _id_key(run): run.agent.id,
        "status": "ERROR",
        "content": "its input was refused" if run.guardrail else "it failed, or it waits for a person",
        "tools": [_as_tool(call) for call in run.calls],
        "member_responses": [],
    }


class _Merger:
    """Finds each watched run in a reply, and adds those that it lacks."""

    def __init__(self, reply: Reply, watch: Watch) -> None:
        self._reply = reply
        self._watch = watch
        self._by_id: dict[str, Reply] = {}
        # The hooks never learn the id of a run that failed or paused.
        self._unfinished: list[Reply] = []
        self._finished_ids = {run.output.run_id for run in watch.runs if run.output}
        self._replies: dict[SeenRun, Reply] = {}
        self._index(reply)

    def _index(self, reply: Reply) -> None:
        for run in runs_within(reply):
            if run["run_id"] and run["run_id"] not in self._by_id:
                self._by_id[run["run_id"]] = run
                if run["run_id"] not in self._finished_ids:
                    self._unfinished.append(run)

    def _find(self, run: SeenRun) -> Reply | None:
        if run.output:
            return self._by_id.get(run.output.run_id)
        for index, reply in enumerate(self._unfinished):
            if reply.get(_id_key(run)) == run.agent.id:
                return self._unfinished.pop(index)
        return None

    def _add(self, run: SeenRun) -> Reply:
        reply = reply_of(run.output) if run.output else _unfinished(run)
        self._index(reply)
        if run.caller and run.caller.run in self._replies:
            reply["called_by"] = {"tool_name": run.caller.name, "tool_args": run.caller.arguments}
            self._replies[run.caller.run]["member_responses"].append(reply)
        elif "step_executor_runs" in self._reply:
            self._reply["step_executor_runs"].append(reply)
        elif reply["tools"]:
            # Without calls it is a hook's or the reasoning agent's run, whose tokens Agno may have counted already.
            reply["called_by"] = {}
            self._reply["member_responses"].append(reply)
        return reply

    def _put_steps_in_order(self) -> None:
        began = {id(reply): number for number, reply in enumerate(self._replies.values())}
        steps = self._reply["step_executor_runs"]
        places = {}
        place = -1
        for step in steps:
            # One that wasn't watched stays behind the one before it.
            place = next((began[id(run)] for run in runs_within(step) if id(run) in began), place)
            places[id(step)] = place
        steps.sort(key=lambda step: places[id(step)])

    def _has_unseen_runs(self, is_workflow: bool) -> bool:
        # Within an agent's own run, and outside its tools, Agno runs agents of its own, such as a judge.
        ended = {run_id for run_id, in_tool in self._watch.ended.items() if in_tool or is_workflow}
        unknown = ended - self._by_id.keys()
        return len(unknown) > sum(reply["run_id"] is None for reply in self._replies.values())

    def merge(self) -> Reply:
        for run in list(self._watch.runs):
            reply = self._replies[run] = self._find(run) or self._add(run)
            reply["dropped_tools"] = _dropped_tools(run, reply)
            if run.guardrail and reply["status"] == "ERROR":
                reply["events"] = [{"error_type": run.guardrail}]
        is_workflow = "step_executor_runs" in self._reply
        if is_workflow:
            self._put_steps_in_order()
        if self._watch.has_stray_run:
            self._reply["hidden_calls"] = STRAY_CALL
        elif self._has_unseen_runs(is_workflow):
            self._reply["hidden_calls"] = UNSEEN_RUN
        self._reply["shows_all_runs"] = self._watch.hears_of_all_runs
        return self._reply


def with_what_was_seen(reply: Reply, watch: Watch) -> Reply:
    """The reply, which is changed in place."""
    return _Merger(reply, watch).merge()
