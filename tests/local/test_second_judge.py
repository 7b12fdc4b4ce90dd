import asyncio
import os
from dataclasses import replace

import pytest

from evalfacts.local.session import connect
from tests.support.mock_server import verdict
from tests.support.runs import OK, POLITE, run_suite, suite_for
from tests.support.waiting import until

pytestmark = pytest.mark.skipif(os.cpu_count() == 1, reason="there is no second core")


async def test_one_started_on_a_wrong_guess_stores_its_open_calls_and_leaves(stack, project, serve):
    release = asyncio.Event()

    async def held(call):
        await release.wait()
        return verdict(call)

    agent, judge = await serve(lambda call: OK), await serve(held)
    async with connect(replace(stack, project=project), work=True, attempts=10_000) as session:
        first, second = session.workers["judge"], session.second_judge._process
        await first.rest(True)  # so that the open calls are the second's
        running = asyncio.create_task(run_suite(session.api, suite_for(agent, judge, criteria=[POLITE])))
        await until(lambda: judge.calls)
        await first.rest(False)
        async with session.workers_for(10), asyncio.timeout(8):
            await asyncio.sleep(0.2)
            release.set()
            assert await second.wait() == 0
            await running
    assert len(judge.calls) == len(agent.calls)


async def test_being_told_to_drain_many_times_does_not_cut_it_short(stack, project):
    async with connect(replace(stack, project=project), work=True, attempts=10_000) as session:
        process = session.second_judge._process
        async with asyncio.timeout(20):
            while process.returncode is None:
                async with session.workers_for(10):
                    await asyncio.sleep(0.001)
    assert process.returncode == 0


async def test_it_ends_with_a_session_that_fails(stack, project):
    with pytest.raises(ZeroDivisionError):
        async with connect(replace(stack, project=project), work=True, attempts=10_000) as session:
            raise ZeroDivisionError
    async with asyncio.timeout(20):
        assert await session.second_judge._process.wait() == 1
