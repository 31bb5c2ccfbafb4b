"""A turn's calls from its three accounts: the reply, the tools' spans, and what the model asked for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from evald.records.transcript import ToolCall, Transcript
from evald.traces.merging import combined, merged, pair_up
from evald.traces.model_spans import ModelCall
from evald.traces.tool_spans import json_object
from evald.traces.tree import Node, Tree

# pydantic-ai's name for the tool through which a model gives a structured answer.
ANSWER_TOOL = "final_result"


@dataclass(frozen=True, slots=True, kw_only=True)
class TurnCalls:
    """The calls of a turn, and the requests that none of them accounts for."""

    # Those that the reply or a tool's span shows.
    shown: list[ToolCall]
    # For each of the reply's calls, its index in `shown`.
    places: list[int]
    # Requests with no call, after which the agent went on, and those of the model's last message.
    passed_over: list[ToolCall]
    left_open: list[ToolCall]
    # Whether the model stopped for tools more often than calls are known. The spans don't say for which.
    has_unnamed_requests: bool

    @property
    def is_accounted_for(self) -> bool:
        return not (self.passed_over or self.left_open or self.has_unnamed_requests)


def last_model_call(tree: Tree) -> ModelCall | None:
    """The last request of the agent itself, as against its sub-agents and its tools."""
    own = [node for node in tree.models if not node.is_nested] or tree.models
    return max(reversed(own), key=lambda node: node.span.end).span.model_call if own else None


def _calls_of(nodes: Sequence[Node]) -> list[ToolCall]:
    calls = []
    for node in nodes:
        if call := node.span.call:
            calls.append(call if node.is_nested else replace(call, member=None))
    return calls


def is_the_answer(request: ToolCall, reply: Transcript) -> bool:
    """Whether the call is how the model gave a structured answer."""
    return request.name.startswith(ANSWER_TOOL) or (
        request.arguments is not None and request.arguments == json_object(reply.output)
    )


def calls_of_turn(reply: Transcript, tree: Tree) -> TurnCalls:
    """Join the accounts. Where they differ, a failure or a pause in any of them holds."""
    model_calls = [node.span.model_call for node in tree.models if node.span.model_call]
    requests = [request for each in model_calls for request in each.requests or ()]
    of_spans = _calls_of(tree.tools)
    # A tool's span may lack the arguments, or have a lone one without its name.
    for request_index, index in pair_up(requests, of_spans).items():
        of_spans[index] = combined(of_spans[index], requests[request_index])
    shown, places = merged(reply.seen_calls, of_spans)

    answered = pair_up(requests, shown)
    unanswered = [each for index, each in enumerate(requests) if index not in answered]
    unanswered = [each for each in unanswered if not is_the_answer(each, reply)]
    last = last_model_call(tree)
    of_last_message = {id(request) for request in last.requests or ()} if last else set()
    unnamed = sum(each.asks_for_tools and not each.requests for each in model_calls)
    return TurnCalls(
        shown=shown,
        places=places,
        passed_over=[each for each in unanswered if id(each) not in of_last_message],
        left_open=[each for each in unanswered if id(each) in of_last_message],
        has_unnamed_requests=unnamed > len(shown) - len(answered),
    )
