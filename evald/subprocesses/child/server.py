"""The child's end of the exchange. Sync code runs on the main thread with no loop running, as in a script."""

from __future__ import annotations

import asyncio
import inspect
import json
import os
import queue
import signal
import sys
import threading
from typing import Any

from .agno_cases import CasesFile
from .agno_objects import model_keys
from .faults import describe_fault
from .loading import import_file, import_object
from .plain import REPLY_MARK, to_plain
from .subjects import LoadedTarget, Toolbox
from .task_runner import TaskRunner


class Server:
    def __init__(self) -> None:
        # The exchange moves to private descriptors, so that nothing the agent prints or reads can touch it.
        self._incoming = os.fdopen(os.dup(0), "rb")
        self._outgoing = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._requests: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self._loaded: LoadedTarget | Toolbox | CasesFile | None = None
        self._tasks = TaskRunner(
            lambda: isinstance(self._loaded, CasesFile) and self._loaded.pending_teardown is not None
        )
        self._agents: list[Any] = []
        self._told_keys: set[str] = set()

    def run(self) -> None:
        threading.Thread(target=self._listen, daemon=True).start()
        while (request := self._requests.get())["action"] != "exit":
            try:
                # The envelope around a reply doesn't count towards its nesting.
                self._reply({"value": to_plain(self._perform(request["action"], request["arguments"]), depth=-1)})
            except BaseException as error:  # sys.exit() in an agent, and a cancellation, are answers too
                self._reply(describe_fault(error))
        if isinstance(self._loaded, CasesFile):
            self._finish(self._loaded.abandon())

    def _listen(self) -> None:
        for line in self._incoming:
            request = json.loads(line)
            if request["action"] == "cancel":
                self._tasks.cancel()
            else:
                self._requests.put(request)
        self._tasks.cancel()
        self._requests.put({"action": "exit"})

    def _reply(self, message: dict[str, Any]) -> None:
        # Looked for each time, because a model reads its key from the environment at its first call.
        keys = {key for agent in self._agents for key in model_keys(agent)} - self._told_keys
        self._send({**message, "secrets": sorted(keys)})
        self._told_keys |= keys

    def _send(self, message: dict[str, Any]) -> None:
        try:
            self._outgoing.write(b"\n" + REPLY_MARK + json.dumps(message).encode() + b"\n")
            self._outgoing.flush()
        except BrokenPipeError:
            pass  # evald is gone, and a teardown may still be owed.

    def _perform(self, action: str, arguments: dict[str, Any]) -> Any:
        asyncio.set_event_loop(self._tasks.loop)
        handler = self._load if action == "load" else getattr(self._loaded, action)
        return self._finish(handler(**arguments))

    def _finish(self, outcome: Any) -> Any:
        return self._tasks.finish(outcome) if inspect.isawaitable(outcome) else outcome

    def _load(
        self,
        paths: list[str],
        object: str | None = None,
        cases_file: str | None = None,
        tools: dict[str, str] | None = None,
    ) -> None:
        sys.path[:0] = paths

        def emit(event: dict[str, Any]) -> None:
            self._send({"event": to_plain(event)})

        if cases_file:
            self._loaded = CasesFile(import_file(cases_file), emit)
            self._agents = self._loaded.agents()
            # When evald dies the group gets SIGTERM, then SIGKILL. The time between is for the teardown.
            signal.signal(signal.SIGTERM, lambda *_: None)
        elif tools:
            self._loaded = Toolbox({name: import_object(reference) for name, reference in tools.items()})
        elif object:
            self._agents = [import_object(object)]
            self._loaded = LoadedTarget(self._agents[0], emit)


def serve() -> None:
    # A cached .pyc is trusted by its source's size and second, so it could hide an edit made just now.
    sys.dont_write_bytecode = True
    Server().run()
