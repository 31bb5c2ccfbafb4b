"""Waits until a turn's trace is whole, and says what to check if it never is."""

import math
import time
from dataclasses import dataclass

from evald.records.transcript import Transcript
from evald.traces.calls import calls_of_turn
from evald.traces.config import TracesConfig
from evald.traces.endpoint import PATH
from evald.traces.reading import TracedTurn, read_traced_turn
from evald.traces.receiver import Lease
from evald.traces.trace import Trace
from evald.traces.tree import Tree, build_tree

# Batches may overtake one another, and nothing marks a trace as complete.
SETTLE_SECONDS = 1.0
# An exporter's usual delay, and a little more.
NEXT_BATCH_SECONDS = 6.0
# An exporter that doesn't batch sends its last span about this long before the reply.
UNBATCHED_SECONDS = 0.05


@dataclass(frozen=True, slots=True, kw_only=True)
class TraceWait:
    """The wait for the trace of a turn that has ended."""

    trace: Trace
    lease: Lease
    config: TracesConfig
    # What the reply showed, which may account for a call that has no span.
    reply: Transcript
    ended_at: float
    # Whether the agent's exporter is known to have sent all that it had.
    is_flushed: bool = False
    # Whether the agent was stopped, so that its open spans will never end.
    is_stopped: bool = False

    def _ready_at(self, tree: Tree) -> float:
        """When the trace is taken as it is, unless another span comes first."""
        quiet_since = max(self.trace.last_arrival, self.ended_at)
        settle = self.config.settle_seconds
        if settle is None:
            settle = 0 if self.is_flushed else SETTLE_SECONDS
        ready_at = quiet_since + settle
        if self.trace.loss or (self.is_stopped and self.is_flushed):
            return ready_at
        if tree.gap or not tree.models:
            return math.inf
        if tree.has_silent_service and self.config.settle_seconds is None:
            ready_at = max(ready_at, self.ended_at + NEXT_BATCH_SECONDS)
        if self.is_flushed:
            return ready_at
        calls = calls_of_turn(self.reply, tree)
        lacks_calls = not (calls.is_accounted_for or tree.is_paused or tree.has_final_result)
        if lacks_calls and not calls.shown:
            return math.inf
        # With no span around the whole turn, its first steps look like a whole trace.
        is_early = self.trace.last_arrival < self.ended_at - UNBATCHED_SECONDS
        return max(ready_at, quiet_since + NEXT_BATCH_SECONDS) if lacks_calls or is_early else ready_at

    async def read(self) -> TracedTurn:
        """The turn, once its trace is whole or `wait_seconds` have passed."""
        gives_up_at = self.ended_at + self.config.wait_seconds
        while True:
            spans = self.trace.spans()
            tree = build_tree(spans, self.trace.caller_id)
            seconds = min(self._ready_at(tree), gives_up_at) - time.monotonic()
            if seconds <= 0 or not await self.trace.wait_for_more(seconds):
                return read_traced_turn(self.reply, tree, self._missing(tree, has_spans=bool(spans)))

    def _missing(self, tree: Tree, *, has_spans: bool) -> str | None:
        if self.trace.loss:
            return f"the trace isn't whole: {self.trace.loss}"
        if tree.gap is None:
            return None
        waited = f"{self.config.wait_seconds:g} s"
        if has_spans:
            problem = f"the trace wasn't whole after {waited}: {tree.gap}"
        else:
            problem = f"no span of the trace came to {self.lease.address} within {waited}"
        return f"{problem}. {self._advice(has_spans=has_spans)}"

    def _advice(self, *, has_spans: bool) -> str:
        if rejection := self.lease.inbox.rejection_during(self.trace):
            return f"An export was rejected: {rejection}"
        if has_spans:
            return "Check that every part of the agent exports its spans there, or raise `traces.wait_seconds`"
        if self.lease.inbox.had_other_spans_during(self.trace):
            return (
                "Spans of other traces did, so check that the agent continues the `traceparent` that it is given, "
                "or raise `traces.wait_seconds`"
            )
        return (
            f"Check that the agent exports OTLP over HTTP, not gRPC, to {PATH} there, "
            "and that it continues the `traceparent` that it is given"
        )
