"""The trace of one turn, while its spans come in."""

import asyncio
import contextlib
import secrets
import threading
import time
from collections.abc import Iterable

from evald.traces.spans import Span

MAX_SPANS = 10_000
# Of what is kept, which is mostly tools' arguments and results. It is the limit of a reply too.
MAX_CHARACTERS = 32 * 2**20


class Trace:
    """The receiver's thread adds spans to it, and the turn's task waits for them."""

    def __init__(self) -> None:
        self.id = secrets.token_hex(16)
        # Of the span that evald would have, if it traced itself.
        self.caller_id = secrets.token_hex(8)
        self.began_at = time.monotonic()
        self.last_arrival = self.began_at
        # Why some of its spans were not kept.
        self.loss: str | None = None
        self._spans: dict[str, Span] = {}
        self._characters = 0
        self._lock = threading.Lock()
        self._loop = asyncio.get_running_loop()
        self._changed = asyncio.Event()

    @property
    def traceparent(self) -> str:
        """Its W3C trace context, marked as sampled."""
        return f"00-{self.id}-{self.caller_id}-01"

    def add(self, spans: Iterable[Span], *, loss: str | None = None) -> None:
        """Keep the spans of one export, up to the limits. An exporter may send a span twice."""
        with self._lock:
            self.loss = self.loss or loss
            for span in spans:
                if span.id not in self._spans:
                    self._keep(span)
        with contextlib.suppress(RuntimeError):  # The turn has just ended, and its loop with it.
            self._loop.call_soon_threadsafe(self._changed.set)

    def _keep(self, span: Span) -> None:
        size = len(repr(span))
        if len(self._spans) >= MAX_SPANS or self._characters + size > MAX_CHARACTERS:
            self.loss = f"it is over the limit of {MAX_SPANS:,} spans or {MAX_CHARACTERS >> 20} MB"
            return
        self._spans[span.id] = span
        self._characters += size
        self.last_arrival = time.monotonic()

    def spans(self) -> list[Span]:
        """The spans so far. `wait_for_more` is about those after them."""
        self._changed.clear()
        with self._lock:
            return list(self._spans.values())

    async def wait_for_more(self, seconds: float) -> bool:
        """Whether another export came within that time."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._changed.wait(), seconds)
        return self._changed.is_set()
