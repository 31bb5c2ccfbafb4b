"""Tells a rollback to a model that was seen before from a fleet that answers with several in turn.

Both name a known model. After a rollback the source goes on naming it, and a fleet doesn't.
"""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

# How many times in a row a source must name a known model, for each of its recent switches. A poll can hit any
# machine of a fleet, where one reading of `replies` is a whole run.
POLLS_PER_SWITCH = 4
RUNS_PER_SWITCH = 1
# A fleet that answers at random with one of two models makes such a streak once in a billion polls.
LONGEST_STREAK_NEEDED = 30
FORGET_SWITCHES_AFTER = timedelta(days=7)


@dataclass(frozen=True, slots=True, kw_only=True)
class SourceState:
    """What one source has lately said of a target's model."""

    source: str
    # The identity that the last run was queued for, or else the first one.
    tested: str
    latest: str
    # How many times in a row it has named `latest`.
    streak: int = 0
    # How often it has gone back to a known identity, and when it last did.
    switches: int = 0
    switched_at: datetime | None = None

    @property
    def streak_needed(self) -> int:
        if self.source == "config":
            return 1
        per_switch = RUNS_PER_SWITCH if self.source == "replies" else POLLS_PER_SWITCH
        return min(self.switches * per_switch, LONGEST_STREAK_NEEDED)

    @property
    def is_settled(self) -> bool:
        """Whether hearing `latest` again would change nothing."""
        return self.streak >= self.streak_needed

    @property
    def shows_rollback(self) -> bool:
        """True once in a streak, so that two sources which disagree don't start runs in turn."""
        return self.streak == self.streak_needed and self.latest != self.tested

    def after_seeing(self, identity: str, now: datetime) -> "SourceState":
        """The state once the source has named an identity that it has named before."""
        if identity == self.latest:
            return replace(self, streak=self.streak + 1)
        is_recent = self.switched_at is not None and now - self.switched_at < FORGET_SWITCHES_AFTER
        switches = self.switches + 1 if is_recent else 1
        return replace(self, latest=identity, streak=1, switches=switches, switched_at=now)
