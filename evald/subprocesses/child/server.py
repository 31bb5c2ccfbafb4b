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

from .checks import CheckFunctions
from .evals_file import LoadedEvalsFile
from .exceptions import describe_exception
from .frameworks import secrets_of
from .loaded import LoadedTarget, LoadedTools
from .loading import import_file, import_object
from .plain import REPLY_MARK, to_plain
from .task_runner import TaskRunner


class ChildServer:
    """Reads evald's requests from standard input, one at a time, and writes a reply to each."""

    def __init__(self) -> None:
        # The exchange moves to private descriptors, so that nothing the agent prints or reads can touch it.
        self._incoming = os.fdopen(os.dup(0), "rb")
        self._outgoing = os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._requests: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        # Its public methods are the actions.
        self._loaded: object = None
        self._tasks = TaskRunner(self._has_pending_teardown)
        self._agents: list[Any] = []
        self._reported_keys: set[str] = set()

    def _has_pending_teardown(self) -> bool:
        return isinstance(self._loaded, LoadedEvalsFile) and self._loaded.pending_teardown is not None

    def run(self) -> None:
        """Serve until evald says to exit, or is gone."""
        threading.Thread(target=self._listen, daemon=True).start()
        while (request := self._requests.get())["action"] != "exit":
            try:
                value = self._perform(request["action"], request["arguments"])
                # The envelope around a reply doesn't count towards its nesting.
                self._reply({"value": to_plain(value, depth=-1)})
            except BaseException as error:  # sys.exit() in an agent, and a cancellation, are answers too
                self._reply(describe_exception(error))
        if isinstance(self._loaded, LoadedEvalsFile):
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
        keys = {key for agent in self._agents for key in secrets_of(agent)} - self._reported_keys
        self._send({**message, "secrets": sorted(keys)})
        self._reported_keys |= keys

    def _send(self, message: dict[str, Any]) -> None:
        try:
            self._outgoing.write(b"\n" + REPLY_MARK + json.dumps(message).encode() + b"\n")
            self._outgoing.flush()
        except BrokenPipeError:
            pass  # evald is gone, and a teardown may still be pending.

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
        evals_file: str | None = None,
        tools: dict[str, str] | None = None,
        service: str | None = None,
    ) -> None:
        sys.path[:0] = paths

        def emit(event: dict[str, Any]) -> None:
            self._send({"event": to_plain(event)})

        if evals_file:
            self._loaded = LoadedEvalsFile(import_file(evals_file), emit)
            self._agents = self._loaded.agents()
            # When evald dies the group gets SIGTERM, then SIGKILL. The time between is for the teardown.
            signal.signal(signal.SIGTERM, lambda *_: None)
        elif tools:
            self._loaded = LoadedTools({name: import_object(reference) for name, reference in tools.items()})
        elif object:
            self._agents = [import_object(object)]
            self._loaded = LoadedTarget(self._agents[0], emit)
        elif service == "find_schema_error":
            from .schemas import SchemaValidator

            self._loaded = SchemaValidator()
        else:
            self._loaded = CheckFunctions()


def serve() -> None:
    """The child's main function."""
    # A cached .pyc is trusted by its source's size and second, so it could hide an edit made just now.
    sys.dont_write_bytecode = True
    ChildServer().run()
