"""Puts a trace's spans together: whether any is missing, and each call and model request once."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from evald.traces.merging import combined
from evald.traces.model_spans import ModelCall
from evald.traces.spans import Span


@dataclass(slots=True, eq=False)
class Node:
    """A span in its place."""

    span: Span
    # The nearest span of a tool, a model or an agent around it.
    above: "Node | None"
    # Whether it ran within a tool, as a sub-agent does.
    is_nested: bool
    # The spans of tools, models and agents that have it `above` them.
    below: list["Node"] = field(default_factory=list)


@dataclass(frozen=True, slots=True, kw_only=True)
class Tree:
    """What a trace's spans amount to."""

    # In the order that they began.
    tools: Sequence[Node]
    models: Sequence[Node]
    # Which part is plainly missing, in words.
    gap: str | None
    # Whether a service other than a model was called, and has sent no span. It may be an agent that exports later.
    has_silent_service: bool
    is_paused: bool
    has_final_result: bool


def _walk(spans: Sequence[Span]) -> list[Node]:
    """A node for each span, before those below it. Spans whose parents form a circle are never reached."""
    ids = {span.id for span in spans}
    children: dict[str | None, list[Span]] = defaultdict(list)
    for span in spans:
        children[span.parent_id if span.parent_id in ids else None].append(span)
    nodes = []
    stack: list[tuple[Span, Node | None]] = [(span, None) for span in reversed(children[None])]
    while stack:
        span, above = stack.pop()
        node = Node(span, above, is_nested=above is not None and (above.is_nested or above.span.call is not None))
        nodes.append(node)
        if span.call or span.model_call or span.is_agent:
            if above:
                above.below.append(node)
            above = node
        stack += [(child, above) for child in reversed(children[span.id])]
    return nodes


def _filled_in(first: ModelCall, second: ModelCall) -> ModelCall:
    return ModelCall(
        model=first.model or second.model,
        usage=first.usage or second.usage,
        stop=first.stop or second.stop,
        error=first.error or second.error,
        text=first.text or second.text,
        requests=second.requests if first.requests is None else first.requests,
    )


def _absorb(node: Node, twin: Node) -> None:
    """Add to a node what another span of the same work knows."""
    if node.span.call and twin.span.call:
        node.span = replace(node.span, call=combined(node.span.call, twin.span.call))
    elif node.span.model_call and twin.span.model_call:
        node.span = replace(node.span, model_call=_filled_in(node.span.model_call, twin.span.model_call))


def _is_same_call(outer: Span, inner: Span) -> bool:
    if not (outer.call and inner.call and outer.call.name == inner.call.name):
        return False
    return outer.call.id == inner.call.id or None in (outer.call.id, inner.call.id)


def _without_nested_twins(nodes: Sequence[Node]) -> list[Node]:
    """A framework, its model's client, and an MCP client and server may each make a span around the same work."""
    dropped = set()
    for node in reversed(nodes):
        if twin := next((each for each in node.below if _is_same_call(node.span, each.span)), None):
            _absorb(node, twin)
            dropped.add(twin)
        elif node.span.model_call and (inner := [each for each in node.below if each.span.model_call]):
            # Of several, the last is the one whose reply the outer span passed on.
            _absorb(node, inner[-1])
            dropped.add(inner[-1])
            if len(inner) > 1 and inner[-1].span.model_call:
                own_usage = inner[-1].span.model_call.usage
                node.span = replace(node.span, model_call=replace(node.span.model_call, usage=own_usage))
    return [node for node in nodes if node not in dropped]


def _without_parallel_twins(nodes: Iterable[Node], key: Callable[[Span], Hashable]) -> list[Node]:
    """Two instrumentations that don't know of each other make spans of the same work side by side."""
    kept = []
    latest: dict[Hashable, Node] = {}
    for node in sorted(nodes, key=lambda each: each.span.start):
        earlier = latest.pop(key(node.span), None)
        if earlier and earlier.span.scope != node.span.scope and node.span.start < earlier.span.end:
            _absorb(earlier, node)
        else:
            latest[key(node.span)] = node
            kept.append(node)
    return kept


def _gap(spans: Sequence[Span], nodes: Sequence[Node], caller_id: str) -> str | None:
    known = {caller_id, "", *(span.id for span in spans)}
    if not any(span.parent_id == caller_id for span in spans):
        return "its outermost span is missing"
    if len(nodes) < len(spans) or any(span.parent_id not in known for span in spans):
        return "a span's parent is missing"
    if any(node.span.is_remote_agent and not node.below for node in nodes):
        return "it has no span from a remote agent that was called"
    return None


def _has_silent_service(nodes: Sequence[Node]) -> bool:
    parents = {node.span.parent_id for node in nodes}
    silent = [node for node in nodes if node.span.calls_service and node.span.id not in parents]
    return any(not (node.above and node.above.span.model_call) for node in silent)


def build_tree(spans: Sequence[Span], caller_id: str) -> Tree:
    """`caller_id` is the span id that the agent was given as its parent."""
    spans = sorted(spans, key=lambda span: span.start)
    all_nodes = _walk(spans)
    nodes = _without_nested_twins(all_nodes)
    tools = _without_parallel_twins(
        (node for node in nodes if node.span.call),
        key=lambda span: span.call and (span.call.name, repr(span.call.arguments)),
    )
    models = _without_parallel_twins(
        (node for node in nodes if node.span.model_call),
        key=lambda span: span.model_call and (span.model_call.usage or span.id),
    )
    # A pause that the agent answered by itself is followed by another request to the model.
    last_request = models[-1].span.start if models else 0
    latest = [span for span in spans if span.end >= last_request]
    return Tree(
        tools=tools,
        models=models,
        gap=_gap(spans, all_nodes, caller_id),
        has_silent_service=_has_silent_service(all_nodes),
        is_paused=any(span.is_paused for span in latest),
        has_final_result=any(span.has_final_result for span in latest),
    )
