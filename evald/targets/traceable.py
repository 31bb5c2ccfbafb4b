"""What the targets that can be traced have in common."""

from collections.abc import Sequence

from evald.targets.base import StatelessClient, Target
from evald.targets.client import TargetClient, TargetContext
from evald.traces.config import TracesConfig

BLIND_SPOTS = (
    "A sub-agent that isn't instrumented, or that runs in a plain thread, leaves no span: give it the trace context.",
    "Spans of another service that come after the wait are missed: set `traces.settle_seconds` above its batch delay.",
    "A tool that returns its failure as an ordinary result looks clean: use `tool_error_matches`.",
)


class TraceableTarget(Target):
    """A target that passes a turn's `traceparent` on to its agent."""

    traces: TracesConfig | None = None
    """Receives the agent's OpenTelemetry spans, and takes the calls, finish reason, model and usage from them."""

    def untraced_blind_spots(self) -> Sequence[str]:
        """What leaves no sign in its replies alone."""
        return ()

    def blind_spots(self) -> Sequence[str]:
        return BLIND_SPOTS if self.traces else self.untraced_blind_spots()

    def open_untraced(self, context: TargetContext) -> TargetClient:
        """A client that reads the replies alone."""
        return StatelessClient(self, context)

    def open(self, context: TargetContext) -> TargetClient:
        client = self.open_untraced(context)
        if self.traces is None:
            return client
        from evald.targets.traced import TracedClient  # It imports a web server and protobuf.

        return TracedClient(client, self.traces)
