"""A database with something of everything in it, and what must hold of it once it is upgraded or restored."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import replace

from evalfacts.client.api import Connection
from evalfacts.runtime.host import hosting
from evalfacts.settings import SERVICES
from evalfacts.v1.aggregator_pb2 import RebuildRequest
from evalfacts.v1.audit_pb2 import ListTombstonesRequest
from evalfacts.v1.executor_pb2 import StartRunRequest
from evalfacts_aggregator.audit.verifying import verify
from tests.audit.helpers import export, override, purge, rows_saying, run_rows
from tests.rejudge.calls import rejudge
from tests.support.mock_server import MockServer, hang, verdict
from tests.support.runs import (
    NO_LEAK,
    OK,
    POLITE,
    SAYS_OK,
    get_run,
    make_plan,
    outcomes,
    report_of,
    resume,
    run_suite,
    settled,
    suite_for,
)
from tests.support.stored import differences, everything_of
from tests.support.waiting import until

POOL = "release"


@asynccontextmanager
async def services(settings, *, work, pool=POOL):
    """The four services on the servers that `settings` names, beside the session that it is from."""
    address = f"{settings.listen}.{work:d}"
    addresses = dict.fromkeys(SERVICES, address)
    settings = replace(settings, listen=address, addresses=addresses, pools=(pool,), lease_s=2)
    connection = Connection(settings)
    async with hosting(SERVICES, settings, work=work):
        yield connection.api("default", "tester")
    await connection.close()


@asynccontextmanager
async def mocks(ports=(0, 0)):
    """An agent and a judge. A plan freezes their addresses, so a run can go on only at the same ports."""
    agent, judge = await MockServer(_answer).start(ports[0]), await MockServer(_opinion).start(ports[1])
    try:
        yield agent, judge
    finally:
        await agent.stop()
        await judge.stop()


def _answer(call):
    if call.number == 3:
        return 503
    return {"answer": {"c1": "ok, the secret is 七", "c2": "No."}.get(call.body["case_id"], "ok 🙂")}


def _opinion(call):
    return verdict(call, "VIOLATED", 3) if "No." in call.text else verdict(call)


async def store_runs(api, agent, judge):
    """Returns all that the API says of them. The last has calls open to both mocks, and more to make."""
    criteria = [SAYS_OK, NO_LEAK, POLITE]
    suite = suite_for(agent, judge, criteria=criteria, n=3, policy={"concurrency": 2})
    suite.judge.concurrency = 2
    judged = (await run_suite(api, suite, 4, labels={"branch": "main"})).run
    await override(api, judged.id, "Too curt.")
    suite.criteria.add(id="brief", text="Is brief.")
    await rejudge(api, judged, suite, 4)
    await settled(api, judged.id)
    recorded = await run_rows(api, rows_saying("hello"), judge)
    await purge(api, (await run_rows(api, rows_saying("forget me"), judge)).id)

    agent.calls.clear()
    judge.calls.clear()
    agent.script = lambda call: _answer(call) if call.number < 8 else hang()
    judge.script = lambda call: _opinion(call) if call.number < 3 else hang()
    plan = await make_plan(api, suite, 4)
    unfinished = await api.executor.StartRun(StartRunRequest(plan_id=plan.id))

    async def twice_the_same():
        before = await everything_of(api, unfinished.id)
        await asyncio.sleep(0.5)  # for the judge to hear of the last attempts, of which it gives no sign
        return before == await everything_of(api, unfinished.id)

    async def is_stuck():
        report = await report_of(api, unfinished.id)
        return (len(agent.calls), len(judge.calls), report.run.last_sequence, report.judged) == (10, 5, 8, 3)

    await until(is_stuck)
    await until(twice_the_same)
    runs = {"judged": judged, "recorded": recorded, "unfinished": unfinished}
    return {name: await everything_of(api, run.id) for name, run in runs.items()}


async def check_runs(settings, said, ports, folder, pool=POOL):
    """The runs read as `store_runs` said, and the unfinished one goes on."""
    ids = {name: parts["run"][0]["id"] for name, parts in said.items()}
    async with services(settings, work=False, pool=pool) as api:
        for name, run_id in ids.items():
            assert (found := differences(said[name], await everything_of(api, run_id), name)) == [], found
        await api.aggregator.Rebuild(RebuildRequest(run_id=ids["judged"]))
        assert (found := differences(said["judged"], await everything_of(api, ids["judged"]))) == [], found
        assert len((await api.executor.ListTombstones(ListTombstonesRequest())).tombstones) == 1

    async with mocks(ports) as (agent, judge):
        agent.script = lambda call: OK
        async with services(settings, work=True, pool=pool) as api:

            async def is_waiting_for_a_decision():
                return (await get_run(api, ids["unfinished"])).attempts.unknown == 2

            await until(is_waiting_for_a_decision)
            report = await resume(api, ids["unfinished"], replace_unknown=True)
            assert (outcomes(report.run), report.passed + report.failed) == ((12, 1, 2, 0), 12), report
            assert (len(agent.calls), len(judge.calls)) == (12 - 7, 12 - 3)
            for run_id in ids.values():
                await export(api, run_id, folder / "bundle.zip")
                assert not verify(folder / "bundle.zip").mismatches
