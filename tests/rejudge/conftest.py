import pytest

from tests.rejudge.shop import Shop
from tests.support.mock_server import verdict


@pytest.fixture
async def shop(cli, serve):
    agent = await serve(lambda call: {"answer": f"ok, {call.body['input']}"})
    return Shop(cli, agent, await serve(verdict))
