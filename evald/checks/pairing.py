"""Gives each expectation calls of its own, by maximum bipartite matching."""

from collections import deque
from collections.abc import Sequence

# An entry, and the call that it is to take.
_Move = tuple[int, int]


class _Matching:
    def __init__(self, fits: Sequence[Sequence[int]]) -> None:
        self.owner: dict[int, int] = {}
        self._fits = fits
        # A call that has an owner always keeps one, so the search for a free call never has to start over.
        self._unseen = [iter(calls) for calls in fits]
        # Entries from which a search has failed. No later one can succeed through them.
        self._stuck: set[int] = set()

    def claim_one_more(self, entry: int) -> bool:
        """Find a call for the entry, moving others to different calls where that makes room."""
        reached_by: dict[int, _Move | None] = {entry: None}
        if self._take_free_call(entry, reached_by):
            return True
        frontier = deque([entry])
        while frontier:
            current = frontier.popleft()
            for call in self._fits[current]:
                holder = self.owner[call]
                if holder not in reached_by and holder not in self._stuck:
                    reached_by[holder] = (current, call)
                    if self._take_free_call(holder, reached_by):
                        return True
                    frontier.append(holder)
        self._stuck.update(reached_by)
        return False

    def _take_free_call(self, entry: int, reached_by: dict[int, _Move | None]) -> bool:
        for call in self._unseen[entry]:
            if call not in self.owner:
                move: _Move | None = (entry, call)
                while move:
                    taker, taken = move
                    self.owner[taken] = taker
                    move = reached_by[taker]
                return True
        return False


def pair(fits: Sequence[Sequence[int]], needs: Sequence[int]) -> dict[int, int]:
    """Which entry each call serves. `fits` lists the calls that suit each entry, and `needs` how many it wants."""
    matching = _Matching(fits)
    for entry, need in enumerate(needs):
        for _ in range(need):
            if not matching.claim_one_more(entry):
                break
    return matching.owner
