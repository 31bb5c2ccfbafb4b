import contextlib

import pytest
from fastapi.testclient import TestClient

from evald.config.settings import Settings
from evald.web.app import create_app
from evald.web.context import AppContext
from tests.support.workspace import Workspace
from tests.web.regression import TOKEN, stage_regression


@pytest.fixture
def web():
    """A client of the app in this process, which has no worker, so a queued run stays queued."""
    with contextlib.ExitStack() as stack:

        def connect(workspace, **settings):
            project = workspace.load()
            service = AppContext(
                settings=Settings(**settings),
                database=stack.enter_context(workspace.database()),
                project=lambda: project,
                wake_worker=lambda: None,
                is_stopping=lambda: False,
            )
            return stack.enter_context(TestClient(create_app(service), "http://127.0.0.1:7780", follow_redirects=False))

        yield connect


@pytest.fixture(scope="module")
def live(request, tmp_path_factory):
    """A real daemon with a token, whose agent has regressed. On SQLite, unless the parameter is `postgres`."""
    on_postgres = getattr(request, "param", None) == "postgres"
    url = request.getfixturevalue("postgres").new_database() if on_postgres else None
    with contextlib.ExitStack() as stack:
        workspace = stack.enter_context(contextlib.closing(Workspace(tmp_path_factory.mktemp("live"), url)))
        regression = stage_regression(workspace, stack)
        yield regression, workspace.serve(env={"EVALD_API_TOKEN": TOKEN})
