"""Replicas that come and go in the middle of a run, and runs of very different sizes."""

import asyncio
from collections import Counter
from dataclasses import replace

import nats
import pytest

from evalfacts.local.session import connect
from evalfacts.v1.events_pb2 import RunSettled
from evalfacts.v1.results_pb2 import RESULT_PASS
from evalfacts_aggregator.projecting.projector import Projector
from tests.support.mock_server import verdict
from tests.support.runs import (
    OK,
    POLITE,
    cases_of,
    make_plan,
    outcomes,
    report_of,
    run_suite,
    settled,
    start_run,
    suite_for,
)
from tests.support.waiting import until


async def settled_events(stack, project):
    async with await nats.connect(stack.nats_url) as client:
        events = await client.jetstream().subscribe(f"evalfacts.v1.events.run_settled.{project}")
        info = await events.consumer_info()
        messages = [await events.next_msg(30) for _ in range(info.num_pending + info.delivered.consumer_seq)]
    return [RunSettled.FromString(message.data).run_id for message in messages]


class Turnstile:
    """A script that holds each call until it is let go, and knows which replica made it."""

    def __init__(self, reply):
        self._reply, self.held, self.is_open = reply, [], False

    async def __call__(self, call):
        if not self.is_open:
            self.held.append((call.request.headers["x-replica"], going := asyncio.Event()))
            await going.wait()
        return self._reply(call)

    def holders(self):
        return Counter(name for name, _ in self.held)

    def let_go(self, name=None):
        for each in [each for each in self.held if name in (None, each[0])]:
            self.held.remove(each)
            each[1].set()


@pytest.mark.parametrize("service", ["executor", "judge"])
async def test_a_replica_added_mid_run_takes_its_share_and_drains_on_sigterm(
    api, cli, serve, replica, service
):
    turnstile = Turnstile(verdict if service == "judge" else lambda call: OK)
    agent = await serve(turnstile if service == "executor" else lambda call: OK)
    judge = await serve(turnstile if service == "judge" else verdict)
    suite = suite_for(agent, judge, n=60, criteria=[POLITE], policy={"concurrency": 4})
    suite.judge.concurrency = 4
    suite.agent.http.headers["x-replica"] = suite.judge.headers["x-replica"] = "${REPLICA}"
    run = await start_run(api, suite)
    await until(lambda: turnstile.holders() == {"the test": 4})

    added = await replica(service, "added")
    # It may not have its lease yet, and until then the first takes every place again.
    while turnstile.holders() != {"the test": 2, "added": 2}:
        await asyncio.sleep(0.2)
        turnstile.let_go("the test")
        await until(lambda: len(turnstile.held) == 4)

    added.terminate()
    while b"Stopping" not in await added.stderr.readline():
        pass
    assert (added.returncode, turnstile.holders()["added"]) == (None, 2)
    turnstile.is_open = True
    turnstile.let_go()
    assert (await cli.finish(added)).returncode == 0
    report = await settled(api, run.id)
    assert (report.result, outcomes(report.run)) == (RESULT_PASS, (60, 0, 0, 0))
    assert (len(agent.calls), len(judge.calls)) == (60, 60)


async def test_two_planners_and_two_aggregators_agree(api, session, stack, project, serve):
    # Another set of the four, in the same pool, with its own address and caches.
    async with connect(replace(stack, project=project), work=True, pool=session.pool) as second:
        agent = await serve(lambda call: OK if call.number % 3 else {"answer": "no"})
        suite = suite_for(agent, n=20, k=12)
        plans = await asyncio.gather(make_plan(api, suite, 10), make_plan(second.api, suite, 10))
        assert plans[0].id == plans[1].id

        run = await start_run(api, suite, 10)
        reports = await asyncio.gather(settled(api, run.id), settled(second.api, run.id))
        assert reports[0] == reports[1]
        assert (reports[0].passed, reports[0].failed) == (133, 67)
        assert await cases_of(api, run.id) == await cases_of(second.api, run.id)
    assert await until(lambda: settled_events(stack, project)) == [run.id]


@pytest.mark.parametrize("slow", ["agent", "judge"])
async def test_large_runs_that_fill_a_worker_do_not_starve_a_small_one(stack, project, serve, slow):
    quick_agent, quick_judge = await serve(lambda call: OK), await serve(verdict)
    held = await serve(lambda call: asyncio.sleep(0.25, OK if slow == "agent" else verdict(call)))
    servers = (held, quick_judge) if slow == "agent" else (quick_agent, held)
    async with connect(replace(stack, project=project, max_calls=4), work=True) as session:
        api, suite = session.api, suite_for(*servers, n=400, criteria=[POLITE])
        large = [await start_run(api, suite) for _ in range(2)]
        await until(lambda: held.open == 4)
        small = await run_suite(
            api, suite_for(quick_agent, quick_judge, name="small", n=10, criteria=[POLITE])
        )
        assert (small.result, held.most_open) == (RESULT_PASS, 4)
        for run in large:
            assert (await report_of(api, run.id)).judged < 300


async def test_runs_that_are_far_behind_do_not_keep_the_aggregator_from_a_small_one(
    api, stack, project, serve, monkeypatch
):
    catch_up, behind = Projector.catch_up, set()

    async def never_for_large(projector, *arguments, **options):
        report, count = await catch_up(projector, *arguments, **options)
        if report.run.suite == "large":
            behind.add(report.run.id)
            report.caught_up = await asyncio.sleep(0.1, False)
        return report, count

    monkeypatch.setattr(Projector, "catch_up", never_for_large)
    release = asyncio.Event()

    async def held(call):
        await release.wait()
        return OK

    agent, silent = await serve(lambda call: OK), await serve(held)
    for _ in range(4):
        await start_run(api, suite_for(silent, name="large"))
    await until(lambda: len(behind) == 4)
    # Nobody reads its report, so only the aggregator's own following can settle it.
    small = await start_run(api, suite_for(agent, name="small", n=10))
    assert await until(lambda: settled_events(stack, project)) == [small.id]
    release.set()
