import os

import pytest


@pytest.fixture(autouse=True)
def _no_providers_variables(monkeypatch):
    """A key or a URL of the developer's own would send a request to the real service."""
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "AZURE_", "GOOGLE_", "GEMINI_")):
            monkeypatch.delenv(name)
