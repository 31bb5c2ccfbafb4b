"""Tells a target or judge that is down from a few cases that are broken."""

import asyncio

# After this many cases in a row without an answer, the next ones are drawn from all over the suite,
# because broken cases tend to stand together.
SUSPICIOUS_AFTER = 3
PROBES = 6


class OutageDetector:
    """Watches the answers of one target or judge, and stops sending it cases once it is plainly down."""

    def __init__(self) -> None:
        # Cases in a row that got no answer, and those admitted since that became suspicious.
        self._streak = 0
        self._probes = 0
        self._under_way = 0
        self._changed = asyncio.Event()
        self.last_fault = ""

    @property
    def suspected(self) -> bool:
        return self._streak >= SUSPICIOUS_AFTER

    async def admit(self) -> bool:
        """Whether another case may be sent. A case that is admitted must `report`."""
        # Faults come back faster than answers, so the verdict waits for all that is under way.
        while self._probes >= PROBES and self._under_way:
            self._changed.clear()
            await self._changed.wait()
        if self._probes >= PROBES:
            return False
        if self.suspected:
            self._probes += 1
        self._under_way += 1
        return True

    def report(self, *, answered: bool | None, fault: str | None = None) -> None:
        """Note how an admitted case went. `answered` is None if it never got to ask."""
        self._under_way -= 1
        if answered:
            self._streak = 0
            self._probes = 0
        elif answered is None:
            self._probes = max(self._probes - 1, 0)
        else:
            self._streak += 1
            self.last_fault = fault or ""
        self._changed.set()
