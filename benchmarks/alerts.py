"""Measures how often evald raises a false alarm, and how soon it catches a regression. Only the agent is simulated."""

import argparse
import asyncio
import json
import random
import shutil
import tempfile
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import select

from evald.config.load import load_project
from evald.records.runs import RunOptions
from evald.records.transcript import ToolCall, Transcript
from evald.runner.foreground import ForegroundRunner
from evald.store.database import Database
from evald.store.tables import outbox
from evald.targets import TARGETS
from evald.targets.base import Target
from evald.transport.http import HttpClient

MIXES = {
    "steady": [0.995] * 35 + [0.95] * 10 + [0.70] * 5,
    "noisy": [0.99] * 20 + [0.90] * 15 + [0.80] * 10 + [0.60] * 5,
}
LEARNING_NIGHTS = 30
HEALTHY, DROPS = 0.995, (0.0, 0.2, 0.5)
# The usual policies, as how many tries a case gets to pass.
RIVALS = {"any failure": 1, "retry three times": 3}
# Never called: alerts are read from the outbox.
NOWHERE = "http://127.0.0.1:9"


class Agent:
    """Each case has dice of its own, so the figures don't depend on the order in which trials happen to run."""

    def __init__(self, rates, seed):
        self.rates = {f"case-{number}": rate for number, rate in enumerate(rates)}
        self._dice = {name: random.Random(f"{seed} {name}") for name in self.rates}
        self.calls = 0

    def succeeds(self, name):
        self.calls += 1
        return self._dice[name].random() < self.rates[name]


def register_as_target(agent):
    class SimulatedTarget(Target):
        """Answers by the agent's dice, with no request."""

        async def ask(self, request):
            return Transcript("done", [ToolCall("work", {})] if agent.succeeds(request.case) else [], "simulated")

    TARGETS.add("simulated", SimulatedTarget)


@dataclass
class Night:
    alerted: set
    green: bool
    calls: int


@asynccontextmanager
async def guarded(folder, agent):
    """Yields a function that runs one night, as the daemon would."""
    config = {
        "suites": "suite.yaml",
        "environments": {"bench": {"targets": {"agent": {"type": "simulated", "concurrency": 50}}}},
        "notify": [{"type": "webhook", "url": NOWHERE}],
    }
    cases = [{"name": name, "input": "Work.", "expected_tool_calls": ["work"]} for name in agent.rates]
    folder.mkdir(exist_ok=True)
    (folder / "evald.yaml").write_text(json.dumps(config))
    (folder / "suite.yaml").write_text(json.dumps({"target": "agent", "cases": cases}))
    register_as_target(agent)
    project = load_project(folder / "evald.yaml")
    suite = project.suites["suite"]
    with Database.open(f"sqlite:///{folder}/evald.db") as database:
        async with HttpClient() as http:
            runner = ForegroundRunner(project, database, http, base_url=NOWHERE)

            async def night():
                before = agent.calls
                run = await runner.run(suite, suite.cases, RunOptions(confirm=True, notify=True))
                assert not run.error and not run.summary.errored, run
                tonight = (outbox.c.type == "cases.failed", outbox.c.created_at == run.finished_at)
                with database.reading() as connection:
                    alerts = connection.scalars(select(outbox.c.data).where(*tonight)).all()
                assert not any(alert["cases_omitted"] for alert in alerts)
                alerted = {case["name"] for alert in alerts for case in alert["cases"]}
                return Night(alerted, run.summary.status == "PASS", agent.calls - before)

            yield night


async def evald_nights(folder, agent, count):
    async with guarded(folder, agent) as night:
        return [await night() for _ in range(count)]


def rival_nights(tries, agent, count):
    def night():
        before = agent.calls
        failed = {name for name in agent.rates if not any(agent.succeeds(name) for _ in range(tries))}
        return Night(failed, not failed, agent.calls - before)

    return [night() for _ in range(count)]


def share(count, total):
    return f"{count / total:.1%} ({count} of {total})"


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def print_heading(title, *columns):
    print(f"\n{title}\n")
    print_row(*columns)
    print("|---" * len(columns) + "|")


def print_quiet_nights(title, cases, by_policy):
    print_heading(title, "policy", "nights with a false alarm", "nights not green", "calls per case")
    for policy, nights in by_policy.items():
        alarms, red = sum(bool(night.alerted) for night in nights), sum(not night.green for night in nights)
        calls = sum(night.calls for night in nights) / len(nights) / cases
        print_row(policy, share(alarms, len(nights)), share(red, len(nights)), f"{calls:.3f}")


async def false_alarms(scratch, mix, count, seed):
    rates = MIXES[mix]
    nights = await evald_nights(scratch / mix, Agent(rates, f"{seed} {mix}"), LEARNING_NIGHTS + count)
    rivals = {name: rival_nights(tries, Agent(rates, f"{seed} {mix}"), count) for name, tries in RIVALS.items()}
    title = f"The {mix} mix, after {LEARNING_NIGHTS} nights to learn"
    print_quiet_nights(title, len(rates), {"evald": nights[LEARNING_NIGHTS:], **rivals})


async def first_nights(scratch, mix, starts, seed):
    nights = []
    for start in range(starts):
        agent = Agent(MIXES[mix], f"{seed} {mix} start {start}")
        nights += await evald_nights(scratch / f"{mix}-{start}", agent, LEARNING_NIGHTS)
    title = f"The {mix} mix, in the first {LEARNING_NIGHTS} nights of {starts} new databases"
    print_quiet_nights(title, len(MIXES[mix]), {"evald": nights, "evald, first night": nights[::LEARNING_NIGHTS]})


async def regressions(scratch, cases, seed):
    """Cases are judged one by one, so a suite in which all of them drop is that many repeats."""
    await evald_nights(scratch / "learnt", Agent([HEALTHY] * cases, f"{seed} learning"), LEARNING_NIGHTS)
    title = f"A {HEALTHY:.1%} case drops, after {LEARNING_NIGHTS} nights to learn"
    print_heading(title, "drop to", "policy", "caught the first night", "by the third")
    for rate in DROPS:
        folder, dice = shutil.copytree(scratch / "learnt", scratch / f"drop-{rate}"), f"{seed} drop {rate}"
        by_policy = {"evald": await evald_nights(folder, Agent([rate] * cases, dice), 3)}
        by_policy |= {name: rival_nights(tries, Agent([rate] * cases, dice), 3) for name, tries in RIVALS.items()}
        for policy, nights in by_policy.items():
            ever = {name for night in nights for name in night.alerted}
            print_row(f"{rate:.0%}", policy, share(len(nights[0].alerted), cases), share(len(ever), cases))


async def measure(scratch, options):
    await regressions(scratch, options.repeats, options.seed)
    await false_alarms(scratch, "steady", options.nights, options.seed)
    await first_nights(scratch, "steady", options.starts, options.seed)
    await false_alarms(scratch, "noisy", max(options.nights // 3, 1), options.seed)
    await first_nights(scratch, "noisy", options.starts, options.seed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nights", type=int, default=3000, help="of the steady mix; the noisy one gets a third")
    parser.add_argument("--repeats", type=int, default=1000, help="of each drop, at most 1000")
    parser.add_argument("--starts", type=int, default=10, help="how many times the first nights are repeated")
    parser.add_argument("--seed", default="1")
    options = parser.parse_args()
    memory = Path("/dev/shm")
    with tempfile.TemporaryDirectory(dir=memory if memory.is_dir() else None) as scratch:
        asyncio.run(measure(Path(scratch), options))


if __name__ == "__main__":
    main()
