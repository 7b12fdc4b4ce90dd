import asyncio
import compileall
import os
import uuid
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

import hypothesis
import pytest

from evalfacts.local.session import connect, local_servers, stop
from evalfacts.settings import Settings
from tests.support.cli import Cli
from tests.support.mock_server import MockServer

hypothesis.settings.register_profile("quick", derandomize=True, max_examples=50, deadline=None, database=None)
hypothesis.settings.load_profile("quick")

# The developer's own settings must not send a test's calls, or its traces, anywhere else.
for name in list(os.environ):
    is_ours = name.startswith(("EVALFACTS_", "OTEL_")) and name != "EVALFACTS_TEST_DATA"
    if is_ours or name.lower().endswith("_proxy"):
        del os.environ[name]
# As in the command. Starting PostgreSQL as another user forks.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    """The Settings of a PostgreSQL and a NATS that this worker's tests share."""
    # Under PYTHONDONTWRITEBYTECODE, each command that a test starts would compile the sources again.
    for folder in ("src", "services"):
        compileall.compile_dir(Path(__file__).parents[1] / folder, quiet=2)
    # The idle limit cleans up after a test run that is killed.
    settings = Settings(home=tmp_path_factory.mktemp("home"), actor="tester", idle_s=30)
    resources = AsyncExitStack()
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        try:
            yield runner.run(resources.enter_async_context(local_servers(settings)))
        finally:
            runner.run(resources.aclose())
            stop(settings)


@pytest.fixture
def project():
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture
async def session(stack, project):
    """The four services in this process, serving a pool of the test's own."""
    async with connect(replace(stack, project=project), work=True) as session:
        yield session


@pytest.fixture
def api(session):
    return session.api


@pytest.fixture
def stop_waiting():
    return asyncio.Event()


@pytest.fixture
async def cli(stack, project, tmp_path):
    """`await cli("run", path, cwd=, env=)` runs the command in the test's project and `tmp_path`."""
    environment = {"HOME": str(stack.home), "PROJECT": project, "ACTOR": stack.actor, "IDLE_S": "30"}
    environment["OFFER"] = str(Path(__file__).with_name("support") / "offer.yaml")
    cli = Cli({f"EVALFACTS_{name}": value for name, value in environment.items()}, tmp_path)
    yield cli
    await cli.kill_leftovers()


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets with known answers."""
    if not os.environ.get("EVALFACTS_TEST_DATA"):
        pytest.skip("EVALFACTS_TEST_DATA does not name a folder of public data sets")
    return Path(os.environ["EVALFACTS_TEST_DATA"]).absolute()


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
