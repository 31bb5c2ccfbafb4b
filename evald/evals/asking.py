"""Puts one input to an agent in this process. Whatever the agent raises is an answer without a verdict."""

import asyncio
import inspect
import time
import uuid
from dataclasses import replace
from typing import Any

from evald import redact
from evald.errors import EvaldError
from evald.evals.answers import Answer, no_answer, read_answer
from evald.evals.blocking import blocking
from evald.evals.errors import WrongType
from evald.formats import read_reply
from evald.subprocesses.child import agno_objects, upsonic_objects


def described(error: BaseException) -> str:
    return redact.one_line(f"{type(error).__name__}: {error}".rstrip(": "), 600)


def answer_of_fault(error: Exception) -> Answer:
    # A failed stream is raised as a ConnectionError, and a failed reply as a NoVerdict. Both are already worded.
    worded = type(error) is ConnectionError or isinstance(error, EvaldError)
    return no_answer(str(error) if worded and str(error) else f"the agent raised {described(error)}")


def require_askable(agent: Any, argument: str) -> None:
    if not (agno_objects.is_runnable(agent) or upsonic_objects.is_runnable(agent) or callable(agent)):
        kinds = "an Agno Agent or Team, an Upsonic Agent, or a function"
        raise WrongType(f"`{argument}` should be {kinds}, not a {type(agent).__name__}.")
    redact.register(agno_objects.model_keys(agent))


async def _reply(agent: Any, input: str, session_id: str) -> Any:
    if agno_objects.is_runnable(agent):
        return await agent.arun(input=input, session_id=session_id, stream=False)
    if upsonic_objects.is_runnable(agent):
        # Upsonic keeps the session in the agent, and the user's agent must stay as it was.
        return read_reply("upsonic", await upsonic_objects.run_agent(agent, input, agent.session_id))
    reply = await asyncio.to_thread(agent, input)
    return await reply if inspect.isawaitable(reply) else reply


def _timed(reply: Any, began: float) -> Answer:
    return replace(read_answer(reply, "the agent's reply"), seconds=time.monotonic() - began)


async def ask_async(agent: Any, input: str) -> Answer:
    began = time.monotonic()
    try:
        return _timed(await _reply(agent, input, str(uuid.uuid4())), began)
    except Exception as error:
        return answer_of_fault(error)


def ask(agent: Any, input: str) -> Answer:
    if not agno_objects.is_runnable(agent):
        return blocking(ask_async(agent, input))
    # Agno's own sync path, because a model's async client is bound to the first event loop that uses it.
    began = time.monotonic()
    try:
        return _timed(agent.run(input=input, session_id=str(uuid.uuid4()), stream=False), began)
    except Exception as error:
        return answer_of_fault(error)
