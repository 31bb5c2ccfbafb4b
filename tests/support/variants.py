"""Asks the agents in tests/rig/variants, and reads their replies as the `python` target does."""

import contextlib
import json
import os
import subprocess
from dataclasses import dataclass

from evald.errors import NoVerdict
from evald.formats import read_turn
from evald.records.transcript import PendingTurn
from tests.support.needs import ROOT, lacking
from tests.support.rig import RIG
from tests.support.shop import PYTHON


def calls(*each, text=None, **keys):
    """A reply of the model that asks for tools, each a name or `(name, arguments)`."""
    return {"calls": [[call, {}] if isinstance(call, str) else call for call in each], "text": text, **keys}


def says(text, **keys):
    return {"text": text, **keys}


def script(*replies):
    """An input that has the model give these replies."""
    return json.dumps(replies)


@dataclass
class Raised:
    error: str
    # What reached the runner before it, as `name:status`.
    reported: list


def _read(answer, turn):
    if "error" in answer:
        return Raised(answer["error"], [f"{call['name']}:{call['status']}" for call in answer["reported"]])
    try:
        return read_turn(answer["format"], answer["reply"], turn)
    except NoVerdict as fault:
        return Raised(str(fault), [f"{call.name}:{call.status}" for call in turn.seen_calls])


class Variants:
    def __init__(self, process):
        self._process = process

    def _request(self, **request):
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def side_by_side(self, reference, conversations, context=None):
        """For each conversation, each turn's transcript or what it raised."""
        answers = self._request(object=reference, conversations=conversations, context=context or {})
        return [
            [_read(answer, PendingTurn(text)) for text, answer in zip(inputs, turns, strict=True)]
            for inputs, turns in zip(conversations, answers, strict=True)
        ]

    def converse(self, reference, *inputs, context=None):
        return self.side_by_side(reference, [inputs], context)[0]

    def ask(self, reference, *replies, context=None):
        return self.converse(reference, script(*replies), context=context)[0]

    def inspect(self, reference):
        return self._request(object=reference)


@contextlib.contextmanager
def open_variants():
    if not PYTHON.exists():
        lacking("the shop's frameworks aren't installed: run `make test`")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    with subprocess.Popen([PYTHON, "-B", "-m", "variants"], cwd=RIG, env=env, **pipes) as process:
        try:
            yield Variants(process)
        finally:
            process.kill()
