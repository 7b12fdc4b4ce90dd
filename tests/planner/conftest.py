import pytest

from tests.planner.suites import Planner


@pytest.fixture
async def planner(api, serve):
    """A Planner whose suites name a live endpoint as their agent and judge."""
    server = await serve(lambda call: {"answer": "hello"})
    yield Planner(api, server)
    assert not server.calls, "planning must call neither the agent nor the judge"
