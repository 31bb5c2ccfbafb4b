import asyncio

import pytest

from evald.analysis.triage import triage_run
from evald.analysis.triage_budget import TriageBudget
from evald.transport.http import HttpClient


@pytest.fixture
def triage():
    """Triage a run in this process. Keywords are the allowance's."""

    def of(workspace, ran, *, names=(), **limits):
        async def diagnose(database):
            async with HttpClient() as http:
                return await triage_run(workspace.load(), database, http, ran.run, TriageBudget(**limits), names=names)

        with workspace.database() as database:
            return asyncio.run(diagnose(database))

    return of
