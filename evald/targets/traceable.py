"""What the targets that can be traced have in common."""

from evald.targets.base import StatelessClient, Target
from evald.targets.client import TargetClient, TargetContext


class TraceableTarget(Target):
    """A target that passes a turn's `traceparent` on to its agent."""

    def open_untraced(self, context: TargetContext) -> TargetClient:
        """A client that reads the replies alone."""
        return StatelessClient(self, context)

    def open(self, context: TargetContext) -> TargetClient:
        return self.open_untraced(context)
