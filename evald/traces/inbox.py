"""Hands the spans that arrive at one address to the turns that wait for them."""

import time
from collections import defaultdict
from collections.abc import Iterable

from evald.formats.shapes import WrongShape
from evald.traces.otlp import Exported
from evald.traces.spans import Span, read_span
from evald.traces.trace import Trace


class Inbox:
    """The traces that are awaited. Of anything else, it keeps only what may explain why a trace doesn't come."""

    def __init__(self) -> None:
        self._traces: dict[str, Trace] = {}
        self._other_spans_at = float("-inf")
        self._rejection = (float("-inf"), "")

    def open_trace(self) -> Trace:
        """A new trace, whose spans are kept until `close_trace`."""
        trace = Trace()
        self._traces[trace.id] = trace
        return trace

    def close_trace(self, trace: Trace) -> None:
        """Drop the trace's spans from now on."""
        self._traces.pop(trace.id, None)

    def deliver(self, exported: Iterable[Exported]) -> None:
        """Take the spans of one request. Raises WrongShape, and then each trace in it is known to lack some."""
        found: dict[Trace, list[Span]] = defaultdict(list)
        loss = None
        try:
            for trace_id, decode in exported:
                if trace := self._traces.get(trace_id):
                    found[trace].append(read_span(decode()))
                else:
                    self._other_spans_at = time.monotonic()
        except WrongShape as error:
            loss = f"an export of it can't be read: {error}"
            raise
        finally:
            # All at once, as the outermost span may come first and make a trace look whole.
            for trace, spans in found.items():
                trace.add(spans, loss=loss)

    def note_rejection(self, message: str) -> None:
        """Remember the latest export that was rejected."""
        self._rejection = (time.monotonic(), message)

    def rejection_during(self, trace: Trace) -> str | None:
        """Why an export was rejected since the trace began, if one was."""
        when, message = self._rejection
        return message if when >= trace.began_at else None

    def had_other_spans_during(self, trace: Trace) -> bool:
        """Whether spans that no one awaits have come since the trace began."""
        return self._other_spans_at >= trace.began_at
