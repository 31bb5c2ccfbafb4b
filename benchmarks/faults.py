"""Runs daemons through seeded faults, then audits the database against what the target and the receiver saw.

python -m benchmarks.faults [--faults 120] [--seed 1] [--sqlite]
"""

import argparse
import contextlib
import json
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks.fault_audit import CASES, CONCURRENCY, SLOT_SECONDS, audit
from evald.store import incidents, tables
from evald.store.runs import unended_runs
from tests.support.postgres import Postgres
from tests.support.servers import Server, answer
from tests.support.waiting import free_port, wait_for
from tests.support.workspace import Workspace, case

# Two of them share an environment.
SUITES = {"a": "east", "b": "east", "c": "west", "d": "north"}
SETTLE_SECONDS = 200


class RestartableServer:
    """A server that can die and come back on its port."""

    def __init__(self, script):
        self._script = script
        self._port = free_port()
        self.requests = []
        self.url = f"http://127.0.0.1:{self._port}"
        self.start()

    def _serve(self, request):
        self.requests.append(request)
        return self._script(request)

    def start(self):
        """Listen on the same port as before."""
        self._server = Server(self._serve, self._port)
        self._server.handle_error = lambda *_: None  # A killed client leaves half a request.

    def stop(self):
        """Refuse connections until the next start."""
        self._server.close()


class Repair(NamedTuple):
    """When a fault ends, and the function that ends it."""

    due_at: float
    undo: Callable[[], None]


class FaultInjector:
    """Starts the daemons, their target and their receiver, and breaks them in a seeded order."""

    def __init__(self, workspace, postgres, *, seed, long_freezes=True):
        self._workspace = workspace
        self._postgres = postgres
        self._random = random.Random(seed)
        self._freezes = (2, 18) if long_freezes else (2,)
        self._broken = False
        self.target = RestartableServer(self._answer)
        self.receiver = RestartableServer(lambda _: b"")
        self._commands = ["serve", "serve", "worker"] if postgres else ["serve"]
        self._ports = [free_port() for _ in self._commands]
        # By victim, which is a daemon's index or a kind of fault.
        self._repairs = {}
        self.faults = Counter()
        self._configure(scheduled=True)
        self._daemons = [self._launch(index) for index in range(len(self._commands))]
        self._wait_until_started()

    def _answer(self, request):
        time.sleep(0.15)  # so that most faults strike a run in its middle
        return answer("ok") if self._broken and request.json["case"] == CASES[0] else answer("ok", "t")

    def _configure(self, *, scheduled):
        targets = {"agent": {"type": "http", "url": self.target.url, "concurrency": CONCURRENCY}}
        environments = {name: {"targets": dict(targets)} for name in SUITES.values()}
        notify = [{"name": "ops", "type": "webhook", "url": self.receiver.url}]
        if scheduled:
            self._workspace.write("config/evald.yaml", json.dumps({"environments": environments, "notify": notify}))
        schedules = [{"cron": f"*/{SLOT_SECONDS} * * * * *", "enabled": scheduled}]
        for name, environment in SUITES.items():
            cases = [case(each) for each in CASES]
            self._workspace.suite(cases, name=name, environment=environment, schedules=schedules, confirm=False)

    def _launch(self, index):
        listen = {"EVALD_LISTEN": f"127.0.0.1:{self._ports[index]}"}
        return self._workspace.serve(self._commands[index], env=listen, wait=False)

    def _wait_until_started(self):
        for daemon in self._daemons:
            daemon.wait_for(lambda daemon=daemon: daemon.logged("daemon.started"), seconds=SETTLE_SECONDS)

    def _repair(self, victim):
        if victim in self._repairs:
            self._repairs.pop(victim).undo()

    def _pass_time(self, seconds):
        ends_at = time.monotonic() + seconds
        while time.monotonic() < ends_at:
            for victim in [victim for victim, repair in self._repairs.items() if repair.due_at <= time.monotonic()]:
                self._repair(victim)
            time.sleep(0.05)

    def _pick_busy_daemon(self, index):
        """A process that is awake and in the middle of a run, if one soon is. Otherwise the one at `index`."""
        for _ in range(SLOT_SECONDS * 10):
            for each in [(index + step) % len(self._daemons) for step in range(len(self._daemons))]:
                log = self._daemons[each].log
                ended = log.count('"run.finished"') + log.count('"run.lost"')
                if each not in self._repairs and log.count('"run.started"') > ended:
                    return each
            self._pass_time(0.1)
        return index

    def _inject_one(self, kind):
        index = self._random.randrange(len(self._daemons))
        seconds = self._random.uniform(0.5, 3)
        victim = kind
        if kind in ("SIGKILL", "SIGSTOP"):
            index = self._pick_busy_daemon(index)
            victim = index
        self._repair(victim)
        daemon = self._daemons[index]
        assert daemon.process.poll() is None, f"a daemon ended by itself:\n{daemon.log}"
        if kind == "SIGKILL":
            daemon.stop(signal.SIGKILL)
            self._daemons[index] = self._launch(index)
        elif kind == "SIGSTOP":
            daemon.process.send_signal(signal.SIGSTOP)
            thaw_at = time.monotonic() + self._random.choice(self._freezes)
            self._repairs[victim] = Repair(thaw_at, lambda: daemon.process.send_signal(signal.SIGCONT))
        elif kind == "database restart":
            self._postgres.stop("immediate")
            self._repairs[victim] = Repair(time.monotonic() + seconds / 3, self._postgres.start)
        else:
            server = self.target if kind == "dead target" else self.receiver
            server.stop()
            self._repairs[victim] = Repair(time.monotonic() + seconds, server.start)
        self.faults[kind] += 1

    def inject(self, count, *, pause):
        """Inject `count` faults. They overlap, and every few of them the agent breaks or is fixed."""
        kinds = ["SIGKILL", "SIGSTOP", "dead target", "dead receiver"]
        if self._postgres:
            kinds.append("database restart")
        order = [kind for _ in range(count) for kind in self._random.sample(kinds, len(kinds))]
        try:
            for number, kind in enumerate(order[:count]):
                self._broken = number // 3 % 2 == 1
                self._pass_time(self._random.uniform(0.4, 1.6) * pause)
                self._inject_one(kind)
            self._pass_time(pause)
        finally:
            for victim in list(self._repairs):
                self._repair(victim)

    def settle(self):
        """Have each suite notice a last break and repair, let all work end, and return the daemons' exit statuses."""
        self._wait_until_started()
        with self._workspace.database() as database:

            def until(holds):
                def check():
                    with database.reading() as connection:
                        return holds(connection)

                wait_for(check, seconds=SETTLE_SECONDS, explain=lambda: self._daemons[0].log[-4000:])

            self._broken = True
            until(lambda c: {each.suite for each in incidents.open_incidents(c) if each.kind == "fail"} == set(SUITES))
            self._broken = False
            until(lambda c: not incidents.open_incidents(c))
            self._configure(scheduled=False)
            until(lambda c: not any(row.enabled_in_file for row in c.execute(tables.schedules.select())))
            pending = tables.outbox.select().where(tables.outbox.c.state == "pending")
            until(lambda c: not unended_runs(c) and not c.execute(pending).first())
        return [daemon.stop() for daemon in self._daemons]


def run_faults(workspace, postgres, *, faults, seed, pause=2.0, long_freezes=True, audit=audit):
    """Inject the faults and audit the result. Returns what was counted, and every problem that was found."""
    injector = FaultInjector(workspace, postgres, seed=seed, long_freezes=long_freezes)
    injector.inject(faults, pause=pause)
    statuses = injector.settle()
    injector.target.stop()
    injector.receiver.stop()
    with workspace.database() as database, database.reading() as connection:
        counts, problems = audit(connection, injector.target.requests, injector.receiver.requests)
    problems += [f"a daemon exited with status {status}" for status in statuses if status]
    problems += [f"a traceback in {daemon.log}" for daemon in workspace.daemons if "Traceback" in daemon.log]
    takeovers = sum(len(daemon.logged("run.taken_over")) for daemon in workspace.daemons)
    return {"faults": dict(injector.faults), "takeovers": takeovers, **counts}, problems


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=120)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--sqlite", action="store_true", help="one daemon, and no database restarts")
    options = parser.parse_args()
    started = time.monotonic()
    with contextlib.ExitStack() as stack:
        postgres = None if options.sqlite else stack.enter_context(Postgres(durable=True))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        workspace = stack.enter_context(contextlib.closing(Workspace(folder, postgres and postgres.new_database())))
        counts, problems = run_faults(workspace, postgres, faults=options.faults, seed=options.seed)
    print(json.dumps({**counts, "seconds": round(time.monotonic() - started), "problems": problems}, indent=2))
    sys.exit(bool(problems))


if __name__ == "__main__":
    main()
