"""Runs the user's code in a turn's OpenTelemetry context, if their interpreter has OpenTelemetry."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any, Callable


class TraceContext:
    """The parts of OpenTelemetry's API that evald uses. Raises ImportError if it isn't installed."""

    def __init__(self) -> None:
        self._context = import_module("opentelemetry.context")
        self._trace = import_module("opentelemetry.trace")
        # Not the global propagator, which the user may have set to another format.
        self._propagator = import_module("opentelemetry.trace.propagation.tracecontext").TraceContextTextMapPropagator()

    @contextmanager
    def _within(self, traceparent: str) -> Iterator[None]:
        token = self._context.attach(self._propagator.extract({"traceparent": traceparent}))
        try:
            yield
        finally:
            self._context.detach(token)

    async def _finish(self, traceparent: str, work: Awaitable[Any]) -> Any:
        with self._within(traceparent):
            return await work

    def run(self, traceparent: str, begin: Callable[[], Any]) -> Any:
        """Call `begin` in that context. If it returns an awaitable, so does this, which runs there too."""
        with self._within(traceparent):
            outcome = begin()
        return self._finish(traceparent, outcome) if inspect.isawaitable(outcome) else outcome

    def flush(self) -> bool:
        """Have the global provider export the spans that have ended. Returns whether it did."""
        try:
            return bool(self._trace.get_tracer_provider().force_flush())
        except Exception:  # The API's own provider has no such method, and the user's may do anything.
            return False
