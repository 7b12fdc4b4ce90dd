import asyncio
import os
import sys
from dataclasses import replace

import pytest

from evalfacts.errors import Refused
from evalfacts.local.session import connect
from evalfacts.v1.executor_pb2 import ListRunsRequest

REMOTE_CALL = """
import asyncio, sys
from evalfacts.local.session import connect
from evalfacts.settings import Settings
from evalfacts.v1.executor_pb2 import ListRunsRequest

async def main():
    async with connect(Settings.from_environment(), work=True) as session:
        await session.api.executor.ListRuns(ListRunsRequest())
    print(repr(session.pool), [name for name in sys.modules if name.startswith(("evalfacts_", "sqlalchemy"))])

asyncio.run(main())
"""


async def test_each_command_has_its_own_pool_and_socket(stack, session):
    async with connect(stack, work=False) as other:
        assert other.pool != session.pool and other.address != session.address
        assert other.settings.pools == (other.pool,)
    assert not (await session.api.executor.ListRuns(ListRunsRequest())).runs


async def test_up_has_a_stable_address_and_runs_only_once(stack, project):
    settings = replace(stack, project=project)
    async with connect(settings, work=False, pool="default") as first:
        with pytest.raises(Refused, match="already running"):
            async with connect(settings, work=False, pool="default"):
                pass
        assert not (await first.api.executor.ListRuns(ListRunsRequest())).runs
    async with connect(settings, work=False, pool="default") as second:
        assert second.address == first.address


async def test_with_an_address_nothing_is_started_and_no_service_imported(session, tmp_path):
    environment = {"EVALFACTS_ADDRESS": session.address, "EVALFACTS_HOME": str(tmp_path / "home")}
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", REMOTE_CALL, env={**os.environ, **environment}, stdout=asyncio.subprocess.PIPE
    )
    assert (await process.communicate())[0] == b"'' []\n"
    assert not (tmp_path / "home").exists()
