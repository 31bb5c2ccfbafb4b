"""What the targets that can be traced have in common."""

from evald.targets.base import StatelessClient, Target
from evald.targets.client import TargetClient, TargetContext
from evald.traces.config import TracesConfig


class TraceableTarget(Target):
    """A target that passes a turn's `traceparent` on to its agent."""

    traces: TracesConfig | None = None
    """Receives the agent's OpenTelemetry spans, and takes the calls, finish reason, model and usage from them."""

    def open_untraced(self, context: TargetContext) -> TargetClient:
        """A client that reads the replies alone."""
        return StatelessClient(self, context)

    def open(self, context: TargetContext) -> TargetClient:
        client = self.open_untraced(context)
        if self.traces is None:
            return client
        from evald.targets.traced import TracedClient  # It imports a web server and protobuf.

        return TracedClient(client, self.traces)
