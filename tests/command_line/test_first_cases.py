"""Follows docs/first-cases.md as a reader would."""

import re
import subprocess
import sys

from tests.support.needs import ROOT

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
# Where each block of code goes, in the guide's order.
SUITE = "config/suites/shop.yaml"
FILES = ["config/shop.py", "config/evald.yaml", SUITE, SUITE, "config/checks.py", SUITE]


def test_each_command_of_the_guide_prints_what_the_guide_shows(workspace):
    files = iter(FILES)
    for language, text in BLOCK.findall((ROOT / "docs/first-cases.md").read_text()):
        if language != "console":
            path = workspace.folder / next(files)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text((path.read_text() if path.exists() else "") + text)
            continue
        commands = re.findall(r"^\$ (.*)", text, re.MULTILINE)
        script = "\n".join([f'evald() {{ "{sys.executable}" -m evald "$@"; }}', *commands])
        done = subprocess.run(
            ["sh", "-c", script], cwd=workspace.folder, env=workspace.env, capture_output=True, text=True
        )
        shown = [line for line in text.splitlines() if not line.startswith("$ ")]
        assert [line for line in shown if line not in done.stdout] == [], done.stdout + done.stderr
    assert list(files) == []
