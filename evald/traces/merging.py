"""Joins two accounts of the same calls, so that none is lost and none counts twice."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from evald.fingerprints import canonical_json
from evald.records.transcript import CallStatus, ToolCall

# Of two statuses, the earlier in this list holds. A call that waits or is refused may well have a span that is clean,
# or that failed with the exception which stopped it.
PRECEDENCE: tuple[CallStatus, ...] = ("paused", "refused", "error", "ok", "requested")


def combined(first: ToolCall, second: ToolCall) -> ToolCall:
    """One call from two accounts of it. Where both have a part, it is the first's."""
    has_arguments = isinstance(first.arguments, dict) and bool(first.arguments)
    return replace(
        first,
        arguments=first.arguments if has_arguments or not isinstance(second.arguments, dict) else second.arguments,
        status=min(first.status, second.status, key=PRECEDENCE.index),
        result=second.result if first.result is None else first.result,
        member=first.member or second.member,
        id=first.id or second.id,
    )


def _may_be_the_same(first: ToolCall, second: ToolCall) -> bool:
    """A framework may add defaults to the model's arguments, and change their types."""
    if first.id and second.id and second.member:
        return False  # A sub-agent's call of the same tool.
    if not (isinstance(first.arguments, dict) and isinstance(second.arguments, dict)):
        return True
    shared = first.arguments.keys() & second.arguments.keys()
    return all(_plain(first.arguments[key]) == _plain(second.arguments[key]) for key in shared)


def _plain(value: object) -> str:
    return str(value).lower().removesuffix(".0")


def pair_up(first: Sequence[ToolCall], second: Sequence[ToolCall]) -> dict[int, int]:
    """For each index of a call in `first` that `second` also has, its index there."""
    pairs: dict[int, int] = {}

    def pair_by(key: Callable[[ToolCall], Hashable], fits: Callable[[ToolCall, ToolCall], bool]) -> None:
        taken = set(pairs.values())
        free: dict[Hashable, deque[int]] = defaultdict(deque)
        for index, call in enumerate(second):
            if index not in taken:
                free[call.name, key(call)].append(index)
        for index, call in enumerate(first):
            queue = free[call.name, key(call)]
            if index not in pairs and queue and fits(call, second[queue[0]]):
                pairs[index] = queue.popleft()

    pair_by(lambda call: call.id, lambda call, _: call.id is not None)
    pair_by(lambda call: canonical_json(call.arguments), lambda *_: True)
    pair_by(lambda call: call.member, _may_be_the_same)
    pair_by(lambda _: None, _may_be_the_same)
    return pairs


def merged(first: Sequence[ToolCall], second: Sequence[ToolCall]) -> tuple[list[ToolCall], list[int]]:
    """The calls of both in the order of `second`, and the place among them of each call in `first`."""
    pairs = pair_up(first, second)
    # A call that only `first` has stays behind the one that it followed there.
    ranked = {(index, -1): call for index, call in enumerate(second)}
    ranks = []
    behind = -1
    for index, call in enumerate(first):
        if index in pairs:
            behind = pairs[index]
            ranks.append((behind, -1))
            ranked[behind, -1] = combined(call, second[behind])
        else:
            ranks.append((behind, index))
            ranked[behind, index] = call
    places = {rank: place for place, rank in enumerate(sorted(ranked))}
    return [ranked[rank] for rank in places], [places[rank] for rank in ranks]
