import pytest

from tests.support.mock_server import MockServer


@pytest.fixture
async def serve():
    """`await serve(script)` starts a MockServer that stops with the test."""
    servers = []

    async def start(script):
        servers.append(await MockServer(script).start())
        return servers[-1]

    yield start
    for server in servers:
        await server.stop()
