import asyncio
from types import SimpleNamespace

import pytest

from evalfacts.runtime.calls.http import Endpoint
from evalfacts.runtime.functions import Importer
from evalfacts.v1.executor_pb2 import Attempt
from evalfacts.v1.planner_pb2 import Plan
from evalfacts.v1.suite_pb2 import Case, HttpAgent
from evalfacts_executor.agents import Try, open_agent


@pytest.fixture
async def endpoint(stop_waiting):
    """`endpoint(url, **config)` makes an Endpoint that closes with the test."""
    made = []

    def make(url, **config):
        made.append(Endpoint(url, HttpAgent(**config), stop_waiting))
        return made[-1]

    yield make
    for each in made:
        await each.close()


@pytest.fixture
async def raw_server():
    """`await raw_server(respond)` reads a request of `{}`, awaits `respond(reader, writer)` and closes."""
    servers = []

    async def start(respond):
        async def handle(reader, writer):
            server.connections += 1
            try:
                server.requests.append(await reader.readuntil(b"\r\n\r\n{}"))
                await respond(reader, writer)
            except (ConnectionError, asyncio.IncompleteReadError):
                pass
            finally:
                writer.close()
                server.ended.set()

        servers.append(await asyncio.start_server(handle, "127.0.0.1", 0))
        url = f"http://127.0.0.1:{servers[-1].sockets[0].getsockname()[1]}"
        server = SimpleNamespace(url=url, connections=0, requests=[], ended=asyncio.Event())
        return server

    yield start
    for server in servers:
        server.close()


@pytest.fixture
async def agent_of(stop_waiting, tmp_path):
    """`agent_of(config, **policy)` gives `call(case)`, which returns an Attempt. Modules are in tmp_path."""
    agents = []

    async def fresh():
        return True

    def make(config, **policy):
        policy = {"timeout_s": 20, "infrastructure_error_codes": ["chat_*", "embedding_*"], **policy}
        plan = Plan(content={"suite": {"agent": config, "policy": policy}})
        agents.append(
            agent := open_agent(plan, None, stop_waiting, Importer(folders=(str(tmp_path),), offer=None))
        )

        async def call(case=None, attempt_id="a" * 32):
            case = Case(id="c1", input=case or "Hello?") if not isinstance(case, Case) else case
            try_ = Try(Attempt(id=attempt_id, case_id=case.id), case, f"00-{attempt_id}-{'b' * 16}-01", fresh)
            (run,) = await agent.calls([try_])
            await run()
            return try_.attempt

        return call

    yield make
    for agent in agents:
        await agent.close()


@pytest.fixture
def attempt(agent_of):
    """`await attempt(agent_config, case, **policy)` makes one call and returns its Attempt."""
    return lambda config, case=None, **policy: agent_of(config, **policy)(case)
