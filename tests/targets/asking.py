"""Asks a target directly, with no runner, retries or database around it."""

import asyncio
import uuid
from contextlib import AsyncExitStack
from pathlib import Path

from evald.targets import TARGETS
from evald.targets.client import Conversation, TargetContext
from evald.transport.http import HttpClient


def config_of(keys):
    return TARGETS[keys["type"]].model_validate(keys)


def in_target_context(work, folder=Path()):
    async def run():
        async with HttpClient() as http:
            return await work(TargetContext(http=http, config_folder=folder, suite_folder=folder))

    return asyncio.run(run())


def with_target(keys, work, folder=Path()):
    async def opened(target_context):
        async with AsyncExitStack() as stack:
            target = config_of(keys).open(target_context)
            stack.push_async_callback(target.close)
            return await work(target)

    return in_target_context(opened, folder)


async def attempt(target, *inputs, context=None, session_id=None, on_event=None):
    async def next_input(turns):
        return inputs[len(turns)] if len(turns) < len(inputs) else None

    request = Conversation(
        case="a-case",
        next_input=next_input,
        session_id=session_id or str(uuid.uuid4()),
        trial_id="trial-1",
        context=context or {},
        on_event=on_event,
    )
    async with target.attempt() as ask:
        return await ask(request)


def ask(keys, *inputs, folder=Path(), **options):
    return with_target(keys, lambda target: attempt(target, *inputs, **options), folder)


def calls_of(transcript):
    """Each call as `member/name:status`."""
    return [f"{call.member + '/' if call.member else ''}{call.name}:{call.status}" for call in transcript.tool_calls]
