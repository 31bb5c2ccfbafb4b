"""Puts the user's text into a graph's state, and finds the answer in it."""

from __future__ import annotations

import importlib
from collections.abc import Collection
from typing import Any

from .base import Prompt
from .contexts import context_values, field_names
from .langgraph_messages import is_message, text_of

INPUT_KEYS = ("input", "question", "query", "user_input", "prompt", "request", "message")
ANSWER_KEYS = ("output", "answer", "final_answer", "response", "final_response", "reply", "result", "generation")
CURE = "or make the target a function that invokes the graph"


def input_keys(graph: Any) -> list[str] | None:
    """The keys that the graph takes. None if it is a function with `@entrypoint`, which takes any value."""
    builder = getattr(graph, "builder", None)
    return None if builder is None else field_names(builder.input_schema)


def _text_key(graph: Any, keys: list[str]) -> str | None:
    named = next((key for key in INPUT_KEYS if key in keys), None)
    texts = [key for key in keys if key not in ANSWER_KEYS and graph.channels[key].ValueType is str]
    return named or (texts[0] if len(texts) == 1 else None)


def first_state(graph: Any, prompt: Prompt, messages: list[Any], *, has_memory: bool) -> Any:
    """The graph's input for a turn. `has_memory` says that its state already has the case's `context`."""
    keys = input_keys(graph)
    if keys is None:
        return prompt.input
    context = {key: value for key, value in context_values(prompt).items() if key in keys}
    state = {} if has_memory else dict(context)
    if "messages" in keys:
        return {**state, "messages": messages}
    key = _text_key(graph, [key for key in keys if key not in context])
    if key is None:
        raise TypeError(
            f"evald can't tell which key of the graph's state takes the user's text: it has {', '.join(keys)}. "
            f"Name one `messages` or `input`, {CURE}"
        )
    return {**state, key: prompt.input}


def messages_in(state: Any) -> list[Any]:
    """A state's messages. Without the `add_messages` reducer, nodes may have left dicts or pairs among them."""
    messages = state.get("messages") if isinstance(state, dict) else None
    if not messages:
        return []
    convert = importlib.import_module("langchain_core.messages").convert_to_messages
    return list(convert(messages if isinstance(messages, list) else [messages]))


def answer_in(state: Any, written: Collection[str], *, has_output_schema: bool) -> Any:
    """The answer in a state that has no new message. `written` are the keys that nodes wrote in this turn."""
    if isinstance(state, dict) and written:
        values = {key: value for key, value in state.items() if key in written and key != "messages"}
        key = next((key for key in ANSWER_KEYS if key in values), None)
        if key is None and len(values) != 1 and not (has_output_schema and values):
            # The whole state holds documents and drafts, in which a check could find what the answer lacks.
            raise TypeError(
                f"evald can't tell which key of the graph's state is the answer: its nodes wrote "
                f"{', '.join(sorted(written))}. Name one `answer`, give the graph an `output_schema`, {CURE}"
            )
        state = values[key] if key else next(iter(values.values())) if len(values) == 1 else values
    return text_of(state) if is_message(state) else state
