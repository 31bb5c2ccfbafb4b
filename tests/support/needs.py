"""What some tests need and a user's machine may lack. They skip without it, except in CI."""

import json
import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def lacking(reason):
    """Skip the test, or fail it in CI."""
    if os.environ.get("CI"):
        pytest.fail(f"CI requires it: {reason}")
    pytest.skip(reason)


def program(name):
    """The path of a program that the test needs."""
    return shutil.which(name) or lacking(f"{name} isn't installed")


def reference(name):
    """A path in the reference data, which is kept beside the repository and not in it."""
    path = ROOT.parent / "shared" / "data" / name
    return path if path.exists() else lacking(f"the reference data ../shared/data/{name} isn't there")


def reference_rows(name):
    return [json.loads(line) for line in reference(name).read_text(encoding="utf-8").splitlines()]
