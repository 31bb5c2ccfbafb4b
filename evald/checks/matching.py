"""Finds the calls that match an expected one."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from evald.checks.expected_calls import ExpectedCall
from evald.records.transcript import ToolCall

SCALARS = (str, int, float)
# With no more calls to a tool than this, comparing them all is quicker than making an index.
FEW_CALLS = 8


class CallIndex:
    """The calls by tool, status and plain argument, so that thousands of entries aren't each compared with all."""

    def __init__(self, calls: Sequence[ToolCall]) -> None:
        self._calls = calls
        self._by_tool: dict[tuple[str, str], list[int]] = defaultdict(list)
        self._by_argument: dict[tuple[str, str, str], dict[Any, list[int]]] = {}
        for position, call in enumerate(calls):
            self._by_tool[call.name, call.status].append(position)

    def matching(self, entry: ExpectedCall) -> Sequence[int]:
        """The positions, among all calls and in order, of those that match the entry."""
        candidates = self._by_tool[entry.name, entry.status]
        if not (entry.arguments or entry.checks_result or entry.exact_arguments):
            return candidates
        for key, value in (entry.arguments or {}).items():
            if len(candidates) > FEW_CALLS and isinstance(value, SCALARS):
                with_value = self._index(entry.name, entry.status, key).get(value, [])
                candidates = min(candidates, with_value, key=len)
        return [position for position in candidates if not entry.differences(self._calls[position])]

    def _index(self, name: str, status: str, key: str) -> dict[Any, list[int]]:
        if (name, status, key) not in self._by_argument:
            index = self._by_argument[name, status, key] = defaultdict(list)
            for position in self._by_tool[name, status]:
                arguments = self._calls[position].arguments
                if isinstance(arguments, dict) and isinstance(arguments.get(key), SCALARS):
                    index[arguments[key]].append(position)
        return self._by_argument[name, status, key]
