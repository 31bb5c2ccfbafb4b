"""Talks to a target, with other keys if its own don't fit, and sums up what evald can see of it."""

import random
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evald.analysis.probe.fitting import FIT_KEYS, Fit, fit_of, other_fits, refusal_in, with_fit
from evald.analysis.probe.talk import Talk, Talker
from evald.config.load_target import NamedTarget
from evald.errors import Refused
from evald.formats.shapes import as_text
from evald.records.probes import Probe
from evald.records.results import CallReport
from evald.records.transcript import Transcript, join_turns
from evald.redact import one_line, sanitize_value
from evald.report.case_report import turn_report
from evald.targets.base import Target
from evald.targets.client import TargetClient, TargetContext
from evald.targets.http import HttpTarget
from evald.targets.python import PythonTarget
from evald.transport.http import HttpClient

# Each is a request to the user's agent.
MAX_FITS_TRIED = 14


@dataclass(frozen=True, slots=True, kw_only=True)
class _Session:
    """What came of one fit."""

    fit: Fit
    target: Target
    # The conversation to show, and the one that tests its memory. Without an input of the user's they are the same.
    shown: Talk
    memory: Talk | None = None
    blind_spots: Sequence[str] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Prober:
    """Probes one target."""

    named: NamedTarget
    config_folder: Path
    talker: Talker
    input: str | None
    # What the agent is asked to remember.
    number: int

    @property
    def _memory_inputs(self) -> list[str]:
        return [
            f"Hello! My reference number is {self.number}. Please keep it in mind.",
            "Where were we? Please tell me the reference number that I gave you.",
        ]

    async def _try(self, fit: Fit) -> _Session:
        is_as_written = fit == fit_of(self.named.target)
        target = self.named.target if is_as_written else with_fit(self.named.target, fit)
        # With connections of its own, because a server may close one after a request that it crashed on.
        async with HttpClient() as http:
            context = TargetContext(http=http, config_folder=self.config_folder, suite_folder=self.config_folder)
            return await self._talk(fit, target, target.open(context))

    async def _talk(self, fit: Fit, target: Target, client: TargetClient) -> _Session:
        try:
            inputs = self._memory_inputs if self.input is None else [self.input]
            shown = await self.talker.talk(target, client, inputs)
            if not shown.turns:
                return _Session(fit=fit, target=target, shown=shown)
            memory = shown if self.input is None else await self.talker.talk(target, client, self._memory_inputs)
            blind_spots = [*target.blind_spots(), *await client.blind_spots()]
            return _Session(fit=fit, target=target, shown=shown, memory=memory, blind_spots=blind_spots)
        finally:
            await client.close()

    async def _first_that_answers(self, first: _Session) -> _Session | None:
        tried = [first.fit]
        waiting: deque[Fit] = deque()
        session = first
        while not session.shown.turns:
            others = list(other_fits(session.target, session.shown, session.fit, first.fit))
            # A reply is a better lead than the guesses that are still waiting.
            got_a_reply = session.shown.failed_turn is not None and bool(session.shown.failed_turn.replies)
            waiting = deque([*others, *waiting] if got_a_reply else [*waiting, *others])
            while waiting and waiting[0] in tried:
                waiting.popleft()
            if not waiting or len(tried) == MAX_FITS_TRIED:
                return None
            tried.append(waiting.popleft())
            session = await self._try(tried[-1])
        return session

    def _remembers(self, memory: Talk | None) -> bool | None:
        if memory is None or len(memory.turns) < 2 or memory.turns[1].ends != "answered":
            return None
        second = memory.turns[1]
        said = " ".join([*second.shown_texts, *(as_text(call.arguments) for call in second.seen_calls)])
        return str(self.number) in re.sub(r"(?<=\d)[ ,.-](?=\d)", "", said)

    def _config(self, fit: Fit) -> dict[str, Any]:
        """The target as it should be written. What needn't change stays as it was, with its variables."""
        own = fit_of(self.named.target)
        dropped = {key for key in FIT_KEYS if fit.get(key) != own.get(key)} | ({"options"} if "body" in fit else set())
        kept = {key: value for key, value in self.named.written.items() if key not in dropped}
        config: dict[str, Any] = sanitize_value(kept | {key: value for key, value in fit.items() if key in dropped})
        return config

    async def probe(self) -> Probe:
        """What evald can see of the target, with the config that fits if its own doesn't."""
        first = await self._try(fit_of(self.named.target))
        problem = None if first.shown.turns else one_line(str(first.shown.fault), 600)
        session = await self._first_that_answers(first)
        if session is None:
            return Probe(error=problem, advice=_advice(first))
        whole = join_turns(session.shown.turns).sanitized()
        later_fault = session.memory and session.memory.fault
        return Probe(
            format=session.target.format_name(),
            output=whole.output,
            tool_calls=None if whole.tool_calls is None else [CallReport.model_validate(c) for c in whole.tool_calls],
            model=whole.model,
            remembers=self._remembers(session.memory),
            config=self._config(session.fit) if problem else None,
            turns=[turn_report(turn) for turn in whole.each_turn],
            input_tokens=whole.usage.input_tokens if whole.usage else None,
            output_tokens=whole.usage.output_tokens if whole.usage else None,
            unseen=[one_line(each, 600) for each in _unseen(whole, session.target)],
            blind_spots=list(dict.fromkeys(session.blind_spots)),
            error=problem or (one_line(f"a later turn failed: {later_fault}", 600) if later_fault else None),
        )


def _advice(failed: _Session) -> str | None:
    """What to try next, where no fit got an answer."""
    fault = failed.shown.fault
    turn = failed.shown.failed_turn
    got_a_reply = bool(turn and turn.replies)
    if isinstance(failed.target, PythonTarget):
        if got_a_reply:
            return "Have the function return text, {output, tool_calls}, or its framework's own result."
        if "ModuleNotFoundError" in str(fault):
            return "If the agent has an environment of its own, name its interpreter with --python, or as `python`."
    elif isinstance(failed.target, HttpTarget):
        if isinstance(fault, Refused) and fault.status in (401, 403):
            return "Give the target `headers` or `auth` in evald.yaml."
        if got_a_reply or refusal_in(failed.shown) is not None:
            return "No usual request or format fits. Give the target a `body`, and `extract` or `format`."
    return None


def _unseen(whole: Transcript, target: Target) -> Iterator[str]:
    """What these replies lack, and what follows from that."""
    if whole.tool_calls is None:
        why = f", as {whole.hidden_calls}" if whole.hidden_calls else ""
        yield f"Tool calls{why}. A check of them is an error: have the reply show them, or use `traces`."
    elif whole.hidden_calls:
        yield f"Some tool calls, as {whole.hidden_calls}. A check that forbids a tool can't pass."
    if whole.usage is None or whole.usage.is_partial:
        yield f"{'Tokens' if whole.usage is None else 'Some of the tokens'}. `max_tokens` can't pass."
    if whole.model is None and not (target.version_url or target.reports_model()):
        yield "The model. To notice a model bump, give the target a `version_url`."


def new_number() -> int:
    """A number that no agent could guess, or take for a year."""
    return random.randrange(3000, 10_000)
