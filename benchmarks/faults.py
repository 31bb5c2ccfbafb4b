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
from pathlib import Path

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


class Peer:
    """A server that can die and come back on its port."""

    def __init__(self, script):
        self._script, self._port, self.requests = script, free_port(), []
        self.url = f"http://127.0.0.1:{self._port}"
        self.start()

    def _serve(self, request):
        self.requests.append(request)
        return self._script(request)

    def start(self):
        self._server = Server(self._serve, self._port)
        self._server.handle_error = lambda *_: None  # A killed client leaves half a request.

    def stop(self):
        self._server.close()


class Storm:
    def __init__(self, workspace, postgres, *, seed, long_freezes=True):
        self._workspace, self._postgres, self._random = workspace, postgres, random.Random(seed)
        self._freezes = (2, 18) if long_freezes else (2,)
        self._broken = False
        self.target, self.receiver = Peer(self._answer), Peer(lambda _: b"")
        self._commands = ["serve", "serve", "worker"] if postgres else ["serve"]
        self._ports = [free_port() for _ in self._commands]
        # By victim: when and how its fault ends.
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
            self._repairs.pop(victim)[1]()

    def _pass_time(self, seconds):
        ends_at = time.monotonic() + seconds
        while time.monotonic() < ends_at:
            for victim in [victim for victim, (due, _) in self._repairs.items() if due <= time.monotonic()]:
                self._repair(victim)
            time.sleep(0.05)

    def _aim(self, index):
        """At a process that is awake and in the middle of a run, if one soon is."""
        for _ in range(SLOT_SECONDS * 10):
            for each in [(index + step) % len(self._daemons) for step in range(len(self._daemons))]:
                log = self._daemons[each].log
                ended = log.count('"run.finished"') + log.count('"run.lost"')
                if each not in self._repairs and log.count('"run.started"') > ended:
                    return each
            self._pass_time(0.1)
        return index

    def _strike(self, kind):
        index, seconds = self._random.randrange(len(self._daemons)), self._random.uniform(0.5, 3)
        victim = kind
        if kind in ("SIGKILL", "SIGSTOP"):
            victim = index = self._aim(index)
        self._repair(victim)
        daemon = self._daemons[index]
        assert daemon.process.poll() is None, f"a daemon ended by itself:\n{daemon.log}"
        if kind == "SIGKILL":
            daemon.stop(signal.SIGKILL)
            self._daemons[index] = self._launch(index)
        elif kind == "SIGSTOP":
            daemon.process.send_signal(signal.SIGSTOP)
            thaw_at = time.monotonic() + self._random.choice(self._freezes)
            self._repairs[victim] = (thaw_at, lambda: daemon.process.send_signal(signal.SIGCONT))
        elif kind == "database restart":
            self._postgres.stop("immediate")
            self._repairs[victim] = (time.monotonic() + seconds / 3, self._postgres.start)
        else:
            peer = self.target if kind == "dead target" else self.receiver
            peer.stop()
            self._repairs[victim] = (time.monotonic() + seconds, peer.start)
        self.faults[kind] += 1

    def rage(self, count, *, pause):
        """Faults overlap, and every few of them the agent breaks or is fixed."""
        kinds = ["SIGKILL", "SIGSTOP", "dead target", "dead receiver"] + ["database restart"] * bool(self._postgres)
        order = [kind for _ in range(count) for kind in self._random.sample(kinds, len(kinds))]
        try:
            for number, kind in enumerate(order[:count]):
                self._broken = number // 3 % 2 == 1
                self._pass_time(self._random.uniform(0.4, 1.6) * pause)
                self._strike(kind)
            self._pass_time(pause)
        finally:
            for victim in list(self._repairs):
                self._repair(victim)

    def settle(self):
        """Every suite must notice one last break and one last repair, and then all work must end."""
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


def weather(workspace, postgres, *, faults, seed, pause=2.0, long_freezes=True, audit=audit):
    """Returns what was counted, and every broken promise."""
    storm = Storm(workspace, postgres, seed=seed, long_freezes=long_freezes)
    storm.rage(faults, pause=pause)
    statuses = storm.settle()
    storm.target.stop()
    storm.receiver.stop()
    with workspace.database() as database, database.reading() as connection:
        counts, problems = audit(connection, storm.target.requests, storm.receiver.requests)
    problems += [f"a daemon exited with status {status}" for status in statuses if status]
    problems += [f"a traceback in {daemon.log}" for daemon in workspace.daemons if "Traceback" in daemon.log]
    takeovers = sum(len(daemon.logged("run.taken_over")) for daemon in workspace.daemons)
    return {"faults": dict(storm.faults), "takeovers": takeovers, **counts}, problems


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=120)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--sqlite", action="store_true", help="one daemon, and no database restarts")
    options, started = parser.parse_args(), time.monotonic()
    with contextlib.ExitStack() as stack:
        postgres = None if options.sqlite else stack.enter_context(Postgres(durable=True))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        workspace = stack.enter_context(contextlib.closing(Workspace(folder, postgres and postgres.new_database())))
        counts, problems = weather(workspace, postgres, faults=options.faults, seed=options.seed)
    print(json.dumps({**counts, "seconds": round(time.monotonic() - started), "problems": problems}, indent=2))
    sys.exit(bool(problems))


if __name__ == "__main__":
    main()
