"""The client of a target with `traces`. It runs each turn in a trace of its own, and reads the turn's spans."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial

from aiohttp import ClientConnectorError

from evald.errors import NoVerdict, Refused, Unavailable
from evald.records.transcript import PendingTurn, Transcript
from evald.targets.client import Ask, AskedCase, Conversation, FlushSpans, Say, TargetClient
from evald.traces.config import TracesConfig
from evald.traces.reading import TracedTurn
from evald.traces.receiver import Lease, lease_receiver
from evald.traces.trace import Trace
from evald.traces.waiting import TraceWait

# Enough for a service that answers 12 requests a second, and exports every 5 seconds.
MAX_WAITING_TRIALS = 64
FLUSH_SECONDS = 3
# With these, the request was turned away before it got to the agent.
TURNED_AWAY = (401, 404, 405, 407)


def _never_reached_agent(fault: BaseException) -> bool:
    if isinstance(fault, Refused):
        return fault.status in TURNED_AWAY
    return isinstance(fault.__context__, ClientConnectorError)


class _Port:
    """The receiver of one target in one run. It is opened by the first attempt that can."""

    def __init__(self, config: TracesConfig) -> None:
        self.config = config
        self._lease: Lease | None = None

    def open(self) -> Lease:
        self._lease = self._lease or lease_receiver(self.config)
        return self._lease

    async def close(self) -> None:
        if lease := self._lease:
            self._lease = None
            await asyncio.to_thread(lease.release)


@dataclass(slots=True)
class _OpenTurn:
    """A turn whose trace hasn't been read yet."""

    turn: PendingTurn
    trace: Trace
    flush: FlushSpans | None
    ended_at: float = 0.0
    is_flushed: bool = False

    async def end(self) -> None:
        """Note that the agent has replied or failed, and have its exporter send what it holds."""
        self.ended_at = time.monotonic()
        if self.flush:
            with suppress(TimeoutError, NoVerdict):
                self.is_flushed = await asyncio.wait_for(self.flush(), FLUSH_SECONDS)


class _TracedAttempt:
    """Traces the turns of one attempt."""

    def __init__(self, port: _Port) -> None:
        self._config = port.config
        self._lease = port.open()
        self.open_turn: _OpenTurn | None = None

    async def converse(self, ask: Ask, conversation: Conversation) -> Transcript:
        conversation.say_traced = partial(self._say, conversation)
        return await ask(conversation)

    async def _say(
        self, conversation: Conversation, say: Say, turn: PendingTurn, flush: FlushSpans | None
    ) -> Transcript:
        current = self.open_turn = _OpenTurn(turn, self._lease.inbox.open_trace(), flush)
        try:
            reply = await say(replace(turn, traceparent=current.trace.traceparent))
        except NoVerdict as fault:
            if _never_reached_agent(fault):
                self.close_turn()
                raise
            with conversation.off_the_clock():
                await current.end()
                traced = await self.read(current)
            # Many frameworks raise when the provider refuses, and the service then reports an error.
            if isinstance(fault, Unavailable) or traced.transcript.ends != "blocked":
                raise
            return await conversation.choose_calls(turn, traced.transcript, traced.all_calls)
        with conversation.off_the_clock():
            conversation.on_reply(turn)
            await current.end()
            traced = await self.read(current, reply)
            if traced.fault:
                raise traced.fault
            return await conversation.choose_calls(turn, traced.transcript, traced.all_calls)

    async def read(
        self, current: _OpenTurn, reply: Transcript | None = None, *, is_stopped: bool = False
    ) -> TracedTurn:
        """Wait for the turn's trace. Its calls also go to the turn, where they outlive a fault."""
        wait = TraceWait(
            trace=current.trace,
            lease=self._lease,
            config=self._config,
            reply=reply or Transcript("", list(current.turn.seen_calls)),
            ended_at=current.ended_at,
            is_flushed=current.is_flushed,
            is_stopped=is_stopped,
        )
        traced = await wait.read()
        current.turn.seen_calls[:] = traced.all_calls
        self.close_turn()
        return traced

    def close_turn(self) -> None:
        if self.open_turn:
            self._lease.inbox.close_trace(self.open_turn.trace)
            self.open_turn = None


class TracedClient(TargetClient):
    """Adds what a target's spans show to what its replies do."""

    def __init__(self, untraced: TargetClient, config: TracesConfig, port: _Port | None = None) -> None:
        self._untraced = untraced
        self._port = port or _Port(config)
        # A trial that has a process keeps it while it waits. That wait is short, as its exporter is flushed.
        self.max_waiting_trials = 0 if untraced.has_processes else MAX_WAITING_TRIALS

    def for_trial(self, case: AskedCase) -> TargetClient:
        return TracedClient(self._untraced.for_trial(case), self._port.config, self._port)

    @asynccontextmanager
    async def attempt(self) -> AsyncIterator[Ask]:
        attempt = _TracedAttempt(self._port)
        try:
            async with self._untraced.attempt() as ask:
                try:
                    yield partial(attempt.converse, ask)
                except NoVerdict:
                    # A turn is still open if it timed out. Its process is ended on the way out.
                    if attempt.open_turn:
                        await attempt.open_turn.end()
                    raise
        except NoVerdict:
            if attempt.open_turn:
                await attempt.read(attempt.open_turn, is_stopped=True)
            raise
        finally:
            attempt.close_turn()

    async def tool_names(self) -> list[str] | None:
        return await self._untraced.tool_names()

    async def close(self) -> None:
        try:
            await self._untraced.close()
        finally:
            await self._port.close()
