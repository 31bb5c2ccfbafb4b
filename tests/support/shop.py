"""The shop in tests/rig/shop: one agent on real frameworks, with a ledger of the tools that truly ran."""

import contextlib
import json
import os
import subprocess

from tests.support.needs import ROOT, lacking
from tests.support.rig import RIG
from tests.support.waiting import free_port, is_listening, wait_for

PYTHON = ROOT / ".venv" / "shop" / "bin" / "python"


class Shop:
    """Starts the scripted model at once, and the services when they are first asked for."""

    def __init__(self, folder, stack):
        if not PYTHON.exists():
            lacking("the shop's frameworks aren't installed: run `make test`")
        self._stack = stack
        self._services_url = None
        self._ledger = folder / "ledger.jsonl"
        self._ledger.touch()
        # Where the shop sends its spans.
        self.otlp_address = f"127.0.0.1:{free_port()}"
        self.env = {"SHOP_LEDGER": str(self._ledger), "SHOP_OTLP_URL": f"http://{self.otlp_address}/v1/traces"}
        self.model_url = f"{self._serve('shop.model')}/v1"
        self.env["SHOP_MODEL_URL"] = self.model_url

    def _serve(self, module):
        port = free_port()
        command = [PYTHON, "-B", "-m", module, "--port", str(port)]
        process = self._stack.enter_context(subprocess.Popen(command, cwd=RIG, env=os.environ | self.env))
        self._stack.callback(process.terminate)
        wait_for(lambda: is_listening(port) or process.poll() is not None, seconds=180)
        assert process.poll() is None, f"{module} did not start"
        return f"http://127.0.0.1:{port}"

    @property
    def services_url(self):
        self._services_url = self._services_url or self._serve("shop.services")
        return self._services_url

    def object(self, reference, **keys):
        """A `python` target for an object of the shop, such as `on_adk:agent`."""
        place = {"python": str(PYTHON), "path": str(RIG), "env": self.env}
        return {"type": "python", "object": f"shop.{reference}", **place, **keys}

    def take_ledger(self):
        """The tools that ran since this was last called."""
        entries = [json.loads(line) for line in self._ledger.read_text().splitlines()]
        self._ledger.write_text("")
        return entries


@contextlib.contextmanager
def open_shop(folder):
    with contextlib.ExitStack() as stack:
        yield Shop(folder, stack)
