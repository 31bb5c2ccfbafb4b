"""Times how long a run stands still after its worker is killed or frozen.

python -m benchmarks.takeover
"""

import contextlib
import json
import signal
import sys
import tempfile
import time
from pathlib import Path

from tests.support.daemons import Gate, own_port
from tests.support.postgres import Postgres
from tests.support.servers import Server
from tests.support.workspace import Workspace, case

GOAL_SECONDS = 30


def time_takeover(workspace, how):
    """The seconds from the signal until the target gets the successor's first request."""
    gate = Gate()
    with contextlib.closing(Server(gate)) as target:
        target.handle_error = lambda *_: None  # A killed client can't be answered.
        workspace.configure(target.url)
        workspace.suite([case("a")])
        daemons = [workspace.serve(env=own_port()) for _ in range(2)]
        run_id = daemons[0].start_run()
        daemons[0].wait_for(lambda: gate.held)
        successor, holder = sorted(daemons, key=lambda daemon: len(daemon.logged("run.started")))
        holder.process.send_signal(how)
        struck_at = time.monotonic()
        successor.wait_for(lambda: gate.held == 2)
        seconds = time.monotonic() - struck_at
        gate.open()
        assert successor.ended(run_id)["summary"]["status"] == "PASS"
    return round(seconds, 1)


def main():
    seconds = {}
    with Postgres(durable=True) as server:
        for how in (signal.SIGKILL, signal.SIGSTOP):
            with (
                tempfile.TemporaryDirectory() as folder,
                contextlib.closing(Workspace(Path(folder), server.new_database())) as workspace,
            ):
                seconds[how.name] = time_takeover(workspace, how)
    print(json.dumps(seconds))
    sys.exit(max(seconds.values()) > GOAL_SECONDS)


if __name__ == "__main__":
    main()
