import contextlib

import pytest

from evald.traces.access import follow_api
from tests.support.spans import TracedService


@pytest.fixture(autouse=True)
def _no_api_token():
    follow_api(token=None, public_url=None)
    yield
    follow_api(token=None, public_url=None)


@pytest.fixture
def service():
    made = TracedService()
    with contextlib.closing(made.server):
        yield made
