"""What one audit may ask of the judge."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from evald.errors import NoVerdict

# A rule needs the undamaged transcript and a damaged one.
FEWEST_USEFUL = 2
# After so many judgings in a row without a verdict, the judge is taken to be down.
MAX_ERRORS_IN_A_ROW = 10


@dataclass(slots=True)
class Share:
    """The judgings that are set aside for one rule."""

    budget: "JudgeBudget"
    left: int

    def take(self) -> None:
        """Count one judging. Raises NoVerdict if it may not be made."""
        budget = self.budget
        if budget.errors_in_a_row >= MAX_ERRORS_IN_A_ROW:
            raise NoVerdict(f"the judge gave no verdict {MAX_ERRORS_IN_A_ROW} times in a row, and was asked no more")
        if not self.left:
            raise NoVerdict(f"the budget of {budget.limit} judgings didn't reach it; raise --max-judgings")
        self.left -= 1
        budget.used += 1

    def note(self, *, decided: bool) -> None:
        """Keep track of whether the judge still answers."""
        self.budget.errors_in_a_row = 0 if decided else self.budget.errors_in_a_row + 1


@dataclass(slots=True)
class JudgeBudget:
    """A limit on judgings. Rules reserve theirs first, so that it isn't spent on many that are then left half done."""

    limit: int
    used: int = 0
    errors_in_a_row: int = 0
    # Used, or set aside for a rule that is under way.
    _promised: int = 0
    _queue: asyncio.Lock = field(default_factory=asyncio.Lock)
    _returned: asyncio.Event = field(default_factory=asyncio.Event)

    @asynccontextmanager
    async def reserve(self, wanted: int) -> AsyncIterator[Share]:
        """Set so many aside, or what is left once the rules under way have given back what they didn't need."""
        async with self._queue:
            while self.limit - self._promised < wanted and self._promised > self.used:
                self._returned.clear()
                await self._returned.wait()
            granted = min(wanted, self.limit - self._promised)
            share = Share(self, granted if granted >= FEWEST_USEFUL else 0)
            self._promised += share.left
        try:
            yield share
        finally:
            self._promised -= share.left
            self._returned.set()
