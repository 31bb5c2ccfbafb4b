"""How often triage names the right cause of a seeded fault.

    python -m benchmarks.triage [--suites 10] [--seed 1] [--new-user]

Each suite has five faults of each cause, and is triaged within the default budget. The runner, the store and triage
are real. The agent's model and the judge are scripted, behind HTTP.
"""

import argparse
import asyncio
import contextlib
import itertools
import random
import re
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from evald.analysis.triage import triage_run
from evald.analysis.triage_budget import TriageBudget
from evald.transport.http import HttpClient
from tests.support.servers import Reply, Server, completion
from tests.support.workspace import Workspace

GOAL = 0.9
KINDS = {
    "regression": ("to 0", "to a fifth", "to half"),
    "flaky_agent": ("50%", "70%", "85%", "95%"),
    "flaky_judge": ("always flaky", "became flaky", "turned strict"),
    "bad_criteria": ("stricter criteria", "stricter output", "one wording of two", "misspelt tool"),
    "environment": ("target 503", "garbled reply", "judge 503", "judge rambles"),
}
KEPT_BY_REGRESSION = {"to 0": 0, "to a fifth": 0.2, "to half": 0.5}
CHECK_OF_KIND = {
    **dict.fromkeys((*KINDS["flaky_judge"], "stricter criteria", "judge 503", "judge rambles"), "criteria"),
    **dict.fromkeys(("stricter output", "one wording of two"), "output"),
    "misspelt tool": "tools",
}
NIGHTS, FIRST_NIGHTS = (3, 5, 10, 20, 30), (1, 2, 3, 4, 5)


@dataclass
class Fault:
    """A case, and how its agent and its judge behave before and after something goes wrong."""

    name: str
    cause: str
    kind: str
    check: str
    rate: float
    judge_slips: float
    judge_wavers_at: float
    # How many nights before the triaged run it begins.
    age: int
    # Whether the case gets a harmless edit at the same time, to mislead.
    decoy: bool
    chance: random.Random
    begun: bool = False
    # Only failures are triaged, so the last run's first trial is made to show the fault.
    must_show: bool = False

    @classmethod
    def draw(cls, name, cause, chance):
        kind = chance.choice(KINDS[cause])
        return cls(
            name=name,
            cause=cause,
            kind=kind,
            check=CHECK_OF_KIND.get(kind) or chance.choice(("tools", "output", "criteria")),
            rate=int(kind[:-1]) / 100 if cause == "flaky_agent" else chance.choice((0.995, 0.995, 0.95, 0.85, 0.7)),
            judge_slips=chance.choice((0.01, 0.03, 0.05, 0.1)),
            judge_wavers_at=chance.uniform(0.4, 0.8),
            age=chance.choice((0, 0, 1, 2)),
            decoy=cause in ("regression", "flaky_agent") and chance.random() < 0.3,
            chance=random.Random(chance.random()),
        )

    def _is(self, *kinds):
        return self.begun and self.kind in kinds

    def case(self):
        checks = {
            "tools": {"expected_tool_calls": ["look_up" if self._is("misspelt tool") else "lookup"]},
            "output": {"output": {"contains": ["RIGHT"]}},
            "criteria": {"criteria": "Cites a SOURCE." if self._is("stricter criteria") else "Gives the total."},
        }[self.check]
        if self._is("stricter output", "one wording of two"):
            checks["output"]["contains"].append("euros" if self.kind == "stricter output" else "briefly")
        if self.begun and self.decoy:
            checks |= {"criteria": "States the total."} if self.check == "criteria" else {"max_seconds": 600}
        return {"name": self.name, "input": self.name, **checks}

    def answer(self, body):
        if self._is("target 503", "garbled reply"):
            return Reply(b"<html>", 503 if self.kind == "target 503" else 200)
        if body["messages"][-1]["role"] == "tool":
            return completion("RIGHT")
        rate = self.rate * (KEPT_BY_REGRESSION.get(self.kind, 1) if self.begun else 1)
        is_right, wording = self.chance.random() < rate, self.chance.choice(("briefly", "at length"))
        if self.must_show:
            is_right, wording = self.cause not in ("regression", "flaky_agent"), "at length"
            self.must_show = self.check == "criteria"
        if is_right and self.check == "tools":
            call = {"id": "1", "type": "function", "function": {"name": "lookup", "arguments": "{}"}}
            return completion(None, finish_reason="tool_calls", tool_calls=[call])
        return completion(f"{'RIGHT' if is_right else 'WRONG'}, {wording}")

    def judge(self, text):
        if self._is("judge 503", "judge rambles"):
            return Reply(b"", 503) if self.kind == "judge 503" else completion("It depends.")
        deserves = "RIGHT, " in text and "SOURCE" not in text and not self._is("turned strict")
        passes = 1 - self.judge_slips if deserves else self.judge_slips
        if deserves and (self.kind == "always flaky" or self._is("became flaky")):
            passes = self.judge_wavers_at
        passed, self.must_show = self.chance.random() < passes and not self.must_show, False
        return completion({"reason": "scripted", "passed": passed})


async def _triage(workspace, run, names, triage_budget):
    with workspace.database() as database:
        async with HttpClient() as http:
            return await triage_run(workspace.load(), database, http, run, triage_budget, names=names)


def one_suite(folder, nights, chance, *, new_user=False):
    """The faults with the cause that triage gave each, and what triage spent."""
    faults = {f"case-{n}": Fault.draw(f"case-{n}", cause, chance) for n, cause in enumerate([*KINDS] * 5)}

    for fault in faults.values():
        fault.age = min(fault.age, nights - 1)

    def script(request):
        text = request.body.decode()
        fault = faults[re.search(r"case-\d+", text)[0]]
        return fault.judge(text) if request.json["model"] == "judge" else fault.answer(request.json)

    workspace, triage_budget = Workspace(folder), TriageBudget()
    with contextlib.closing(Server(script)) as server:
        tools = [{"name": "lookup", "description": "Looks it up.", "result": "42"}]
        target = {"type": "openai", "model": "agent", "url": server.url, "tools": tools}
        workspace.configure(target, judge={"model": "judge", "url": server.url})
        for nights_left in range(nights, -1, -1):
            for fault in faults.values():
                fault.begun, fault.must_show = nights_left <= fault.age, nights_left == 0
            workspace.suite([fault.case() for fault in faults.values()])
            ran = workspace.night() if chance.random() < 0.5 and not new_user else workspace.run()
        causes = {
            each.name: each.cause for each in asyncio.run(_triage(workspace, ran.run, list(faults), triage_budget))
        }
    return [(fault, causes.get(name, "unknown")) for name, fault in faults.items()], triage_budget


def _table(heading, rows):
    lines = [heading, ["---"] * len(heading), *rows]
    print("\n".join(f"| {' | '.join(map(str, line))} |" for line in lines), end="\n\n")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--suites", type=int, default=10)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--new-user", action="store_true", help="one to five earlier runs, none with confirmation")
    options = parser.parse_args(arguments)
    histories = FIRST_NIGHTS if options.new_user else NIGHTS
    chance, results, spent = random.Random(options.seed), [], Counter()
    for nights in itertools.islice(itertools.cycle(histories), options.suites):
        with tempfile.TemporaryDirectory() as folder:
            found, triage_budget = one_suite(Path(folder), nights, chance, new_user=options.new_user)
        results += [(fault, said, nights) for fault, said in found]
        spent.update(trials=triage_budget.trials_used, judgings=triage_budget.judgings_used)

    def score(belongs):
        marks = [fault.cause == said for fault, said, nights in results if belongs(fault, nights)]
        return f"{sum(marks)} of {len(marks)}"

    confusion, answers = Counter((fault.cause, said) for fault, said, _ in results), [*KINDS, "unknown"]
    _table(["Seeded \\ said", *answers], [[cause, *(confusion[cause, said] for said in answers)] for cause in KINDS])
    kinds = [(cause, kind) for cause in KINDS for kind in KINDS[cause]]
    _table(["Cause", "Fault", "Right"], [[c, k, score(lambda fault, _, k=k: fault.kind == k)] for c, k in kinds])
    _table(["Earlier runs", "Right"], [[n, score(lambda _, nights, n=n: nights == n)] for n in histories])
    right, total = sum(confusion[cause, cause] for cause in KINDS), len(results)
    print(f"Right: {right} of {total} ({right / total:.1%}); the goal is {GOAL:.0%}.")
    print(f"Per fault: {spent['trials'] / total:.1f} fresh trials and {spent['judgings'] / total:.1f} judgings.")
    return int(right / total < GOAL)


if __name__ == "__main__":
    sys.exit(main())
