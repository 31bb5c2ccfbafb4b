"""Asks any of these objects as evald's child would, so that one process, and one import of each framework, serves all.

It reads a request on each line, and prints a line with the outcome of each conversation in it.
"""

import asyncio
import json
import sys
import uuid

from evald.subprocesses.child.frameworks import secrets_of
from evald.subprocesses.child.loaded import LoadedTarget
from evald.subprocesses.child.loading import import_file, import_object
from evald.subprocesses.child.plain import to_plain

# An agent that names no URL gets this model. And a user's instrumentation is set up before evald first listens.
from variants import model, on_pydantic_ai  # noqa: F401


async def converse(target, inputs, context):
    session_id = str(uuid.uuid4())
    turns = []
    for text in inputs:
        turns.append(await say(target, text, session_id, dict(context)))
    target.end_session(session_id)
    return turns


async def say(target, text, session_id, context):
    reported = {}

    def on_event(event):
        reported[event["call"]["id"]] = event["call"]
        if event["call"]["name"] == "hang":
            loop.call_soon_threadsafe(task.cancel)

    async def ask():
        return await target.ask(text, session_id, context, False, on_event)

    loop = asyncio.get_running_loop()
    task = asyncio.ensure_future(ask())
    try:
        return to_plain(await task)
    except (Exception, asyncio.CancelledError) as error:
        return {"error": f"{type(error).__name__}: {error}", "reported": list(reported.values())}


async def serve(request):
    module, _, name = request["object"].rpartition(":")
    loaded = (
        getattr(import_file(module), name) if module.endswith(".py") else import_object(f"variants.{module}:{name}")
    )
    target = LoadedTarget(loaded, share=True)
    if "conversations" not in request:
        return {"tool_names": target.tool_names(), "secrets": secrets_of(loaded)}
    return await asyncio.gather(*(converse(target, each, request["context"]) for each in request["conversations"]))


def main():
    replies = sys.stdout
    sys.stdout = sys.stderr
    with asyncio.Runner() as runner:
        for line in sys.stdin:
            print(json.dumps(runner.run(serve(json.loads(line)))), file=replies, flush=True)


main()
