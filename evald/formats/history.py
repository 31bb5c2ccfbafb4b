"""Finds where a turn starts, in a reply that may repeat the conversation before it."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence

from evald.errors import NoVerdict
from evald.formats.pairing import is_waiting
from evald.formats.steps import ModelMessage, NoAnswer, Result, Step, Text, Tokens, UserMessage
from evald.records.transcript import PendingTurn, ToolCall, Transcript, without_repeated_calls

AGENT_STEPS = (ModelMessage, Text, ToolCall, Result)


def _key(step: Step) -> Hashable | None:
    """What a text or a call is known by when a later reply repeats it."""
    if isinstance(step, ToolCall):
        return step.id, step.name, repr(step.arguments)
    return step.text.strip() if isinstance(step, Text) else None


def _keys_of(turn: Transcript) -> list[Hashable]:
    texts = [text.strip() for text in turn.shown_texts if text.strip()]
    return [*texts, *map(_key, turn.seen_calls)]


def _closing_keys(turn: Transcript) -> set[Hashable]:
    """The text or the call that a turn ended with."""
    keys: set[Hashable] = {turn.output.strip()} if turn.output.strip() else set()
    if turn.seen_calls and (turn.ends != "answered" or not keys):
        keys.add(_key(turn.seen_calls[-1]))
    return keys


def _is_same(message: str, input: str | None) -> bool:
    return input is not None and message.split() == input.split()


def holds_input(message: str, input: str) -> bool:
    """Whether the message is the input inside a service's own words."""
    wanted = " ".join(input.split())
    return bool(wanted) and re.search(rf"(?<!\w){re.escape(wanted)}(?!\w)", " ".join(message.split())) is not None


def _user_messages(steps: Sequence[Step]) -> dict[int, str]:
    return {index: step.text for index, step in enumerate(steps) if isinstance(step, UserMessage)}


def _start_of_first_turn(steps: Sequence[Step], input: str) -> int:
    """Exchanges that come before the input, such as examples in the prompt, aren't the agent's work."""
    for number, (index, message) in enumerate(_user_messages(steps).items()):
        if holds_input(message, input):
            # An example ends with its answer. Calls that lead up to the input are an earlier step of this run.
            before = next((step for step in reversed(steps[:index]) if isinstance(step, AGENT_STEPS)), None)
            follows_examples = number and not isinstance(before, ToolCall | Result)
            return index if follows_examples and _is_same(message, input) else 0
    return 0


def _start_by_input(steps: Sequence[Step], turn: PendingTurn) -> int | None:
    """The place of the user's message that is this turn's input."""
    messages = _user_messages(steps)
    fits = _is_same if any(_is_same(message, turn.input) for message in messages.values()) else holds_input
    places = [index for index, message in messages.items() if fits(message, turn.input)]
    if not places:
        return None
    key_before: list[Hashable] = [None]
    for step in steps:
        key_before.append(_key(step) or key_before[-1])
    # The user may have said the same before, and a graph may say it again within the turn.
    times_before = sum(fits(earlier.input or "", turn.input) for earlier in turn.earlier)
    candidates = places[times_before:] or places[-1:]
    closing = _closing_keys(turn.earlier[-1])
    for place in candidates:
        if key_before[place] in closing:
            return place
    follows_an_older_turn = any(key_before[candidates[0]] in _closing_keys(older) for older in turn.earlier[:-1])
    return None if len(places) <= times_before and follows_an_older_turn else candidates[0]


def _start_by_content(steps: Sequence[Step], earlier: Sequence[Transcript]) -> int:
    """The end of the texts and calls that repeat earlier turns, up to the last turn's own end."""
    known = Counter(key for turn in earlier for key in _keys_of(turn))
    closing = _closing_keys(earlier[-1])
    start = 0
    for index, step in enumerate(steps):
        key = _key(step)
        if key is None:
            continue
        if not known[key]:
            break
        known[key] -= 1
        if key in closing:
            start = index + 1
    while 0 < start < len(steps) and isinstance(steps[start], Result):
        start += 1
    return start


def _has_agent_steps(steps: Sequence[Step]) -> bool:
    return any(isinstance(step, AGENT_STEPS) for step in steps)


def _start_of_later_turn(steps: Sequence[Step], turn: PendingTurn) -> int:
    start = _start_by_input(steps, turn)
    if start is not None:
        return start
    start = _start_by_content(steps, turn.earlier)
    messages = _user_messages(steps)
    old = [index for index, text in messages.items() if any(_is_same(text, each.input) for each in turn.earlier)]
    if old and start <= old[-1]:
        # The service has reworded both the last answer and this input, so only a new message of the user's tells.
        return next((index for index in messages if index > old[-1]), old[-1] + 1)
    is_one_turn = sum(_key(step) is not None for step in steps) <= len(_keys_of(turn.earlier[-1]))
    if is_one_turn and not old and not _has_agent_steps(steps[start:]):
        return 0  # It shows no history, so the agent did and said the same again.
    return start


def _is_stale(steps: Sequence[Step], input: str) -> bool:
    """Whether the turn's own input comes after all that the agent did."""
    last = max((index for index, step in enumerate(steps) if isinstance(step, AGENT_STEPS)), default=-1)
    messages = _user_messages(steps)
    after = [text for index, text in messages.items() if index > last]
    # A recorded conversation may end on other words of the user's, which can hold a short input by chance.
    fits = holds_input if len(after) == len(messages) else _is_same
    return last >= 0 and any(fits(text, input) for text in after)


def _late_results(history: Sequence[Step], previous: Transcript) -> list[Step]:
    """The results that end the history, of calls that were still waiting when the turn before ended."""
    waiting = {call.id for call in previous.seen_calls if is_waiting(call)}
    last = max((index for index, step in enumerate(history) if isinstance(step, ToolCall)), default=-1)
    return [step for step in history[last + 1 :] if isinstance(step, Result) and step.id and step.id in waiting]


def without_history(steps: Sequence[Step], turn: PendingTurn) -> list[Step]:
    """The steps of this turn alone. They end with NoAnswer if the reply's answer is to an earlier input."""
    start = _start_of_later_turn(steps, turn) if turn.earlier else _start_of_first_turn(steps, turn.input)
    own = list(steps[start:])
    if start and turn.earlier:
        own = _late_results(steps[:start], turn.earlier[-1]) + own
    if (start and not _has_agent_steps(own)) or _is_stale(own, turn.input):
        own.append(NoAnswer(NoVerdict("the reply has no answer to this input, only messages from before it")))
    return own


def without_repeated_ids(steps: Sequence[Step], turn: PendingTurn) -> list[Step]:
    """The steps without the calls of earlier turns, for a reply that lists those again under their ids."""
    if not turn.earlier:
        return list(steps)
    calls = [step for step in steps if isinstance(step, ToolCall)]
    new = {id(call) for call in without_repeated_calls(Transcript("", calls), turn.earlier).seen_calls}
    return [step for step in steps if not isinstance(step, ToolCall) or id(step) in new]


def with_last_turns_tokens(steps: Sequence[Step]) -> list[Step]:
    """For a reply to an unknown input: tokens before the user's last message may be an earlier turn's."""
    last = max((index for index, step in enumerate(steps) if isinstance(step, Tokens)), default=0)
    start = max((index for index in _user_messages(steps) if index < last), default=0)
    return [Tokens(None) if isinstance(step, Tokens) and index < start else step for index, step in enumerate(steps)]
