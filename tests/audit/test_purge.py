import asyncio
import uuid
from dataclasses import replace
from functools import partial

import asyncpg
import nats
import pytest

from evalfacts.errors import Refused
from evalfacts.local.session import admin_url, connect
from evalfacts.runtime import recordings
from evalfacts.runtime.storage.database import role_of
from evalfacts.settings import SERVICES
from evalfacts.v1.audit_pb2 import FollowPurgeRequest, ListTombstonesRequest
from evalfacts.v1.executor_pb2 import CancelRunRequest, ListRunsRequest, StartRunRequest
from evalfacts.v1.judge_pb2 import RejudgeRequest
from evalfacts_aggregator import purge as aggregators_purge
from evalfacts_judge.backlog import Backlog
from evalfacts_planner import purge as planners_purge
from tests.audit.helpers import (
    apply_rows,
    export,
    override,
    plan_of,
    purge,
    rejudge,
    rows_saying,
    run_plan,
    run_rows,
)
from tests.support.mock_server import chat, verdict
from tests.support.refusals import refusal_of
from tests.support.runs import OK, POLITE, attempts_of, get_run, run_suite, settled, start_run, suite_for
from tests.support.streams import stream_messages
from tests.support.waiting import until


@pytest.fixture
def marker():
    return f"marker-{uuid.uuid4().hex}"


@pytest.fixture
async def admin(stack):
    connection = await asyncpg.connect(admin_url(stack))
    yield connection
    await connection.close()


@pytest.fixture
async def places(stack, admin):
    """`await places(text)`: every table, of any schema, and every stream that has the text."""
    client = await nats.connect(stack.nats_url)

    async def search(text):
        found = set()
        query = """select table_schema || '.' || table_name, column_name, data_type
                   from information_schema.columns where table_schema = any($1)"""
        for table, column, kind in await admin.fetch(query, SERVICES):
            value = f'"{column}"' if kind == "bytea" else f"convert_to(\"{column}\"::text, 'UTF8')"
            if await admin.fetchval(
                f"select true from {table} where position($1 in {value}) > 0", text.encode()
            ):
                found.add(table)
        found |= {name async for name, message in stream_messages(client) if text.encode() in message.data}
        return found

    yield search
    await client.close()


# All that may still name a purged run. The wake-ups hold only its id and project.
TRACES = {
    "executor.tombstones",
    "executor.purged_attempts",
    *(f"{service}.purges" for service in SERVICES),
    "executor.outbox",
    "judge.outbox",
    "EVALFACTS_ADVANCED",
}


async def test_nothing_of_the_run_is_left_and_other_runs_are_unchanged(api, serve, places, marker):
    def judge_quoting(words):
        note = f'{{"note": "{words}", "evidence": "", "status": "PARTIAL"}}'
        return serve(lambda _: chat(f'{{"criteria": {{"polite": {note}}}, "score": 3, "explanation": "."}}'))

    other = await run_rows(
        api, rows_saying("other"), await judge_quoting("other"), labels={"a": f"x{marker[::-1]}"}
    )
    judge, labels = await judge_quoting(marker), {"customer": marker}
    recorded = await run_rows(api, rows_saying(marker), judge, labels=labels, request_id="start")
    await plan_of(api, await apply_rows(api, rows_saying(marker), judge), case_ids=["c1"])
    corrected = await apply_rows(api, rows_saying(marker, expected="corrected"), judge)
    await rejudge(api, recorded.id, (await plan_of(api, corrected, rejudge_of_plan_id=recorded.plan_id)).id)
    suite = suite_for(await serve(lambda _: {"answer": marker}), judge, criteria=[POLITE])
    live = (await run_suite(api, suite, 2, labels=labels)).run
    for run in (recorded, live):
        await override(api, run.id, marker)
        await settled(api, run.id)

    async def is_everywhere():
        return await places(marker) >= {
            *("planner.recorded_rows", "planner.plan_cases", "executor.runs", "executor.results"),
            *("executor.requests", "judge.judgment_sets", "aggregator.attempt_results", "EVALFACTS"),
        }

    await until(is_everywhere)
    before = await export(api, other.id)
    for run in (recorded, live):
        digest = (await export(api, run.id)).digest
        tombstone = await purge(api, run.id)
        assert (tombstone.actor, tombstone.digest, tombstone.finished) == ("tester", digest, True)
    assert await places(marker) == set()
    assert await places(recorded.id) <= TRACES
    assert await export(api, other.id) == before
    assert "EVALFACTS" in await places(marker[::-1])


async def test_a_recording_goes_with_its_last_run_and_can_be_applied_again(api, places, marker):
    revision = await apply_rows(api, rows_saying(marker))
    plan = await plan_of(api, revision)
    first = await run_plan(api, plan.id)
    second = await run_plan(api, (await plan_of(api, revision, case_ids=["c0"])).id)
    before = await export(api, second.id)
    await purge(api, first.id)
    assert await export(api, second.id) == before
    await purge(api, second.id)
    assert await places(marker) == set()
    for call in (plan_of(api, revision), api.executor.StartRun(StartRunRequest(plan_id=plan.id))):
        assert (await refusal_of(call)).reason == "RECORDING_PURGED"

    assert (await plan_of(api, await apply_rows(api, rows_saying(marker)))).id == plan.id
    await purge(api, second.id)
    assert (await run_plan(api, plan.id)).attempts.product == 4


@pytest.mark.parametrize("start", ["run", "rejudge"])
async def test_nothing_can_start_on_rows_that_a_purge_has_found_unused(api, monkeypatch, start):
    run, kept = await run_rows(api, rows_saying("hello")), []
    call = partial(api.executor.StartRun, StartRunRequest(plan_id=run.plan_id))
    if start == "rejudge":
        kept = [await run_rows(api, rows_saying("hello", expected="other"))]
        plan = await plan_of(
            api, await apply_rows(api, rows_saying("hello")), rejudge_of_plan_id=kept[0].plan_id
        )
        call = partial(api.judge.Rejudge, RejudgeRequest(run_id=kept[0].id, plan_id=plan.id))
    listed, starting = asyncio.Event(), asyncio.Event()
    in_use, lock = planners_purge._plans_in_use, recordings.lock

    async def list_and_wait(api):
        plans = await in_use(api)
        listed.set()
        await starting.wait()
        return plans

    async def lock_and_tell(connection, project, *, to_erase):
        try:
            await lock(connection, project, to_erase=to_erase)
        finally:
            if not to_erase:
                starting.set()

    monkeypatch.setattr(planners_purge, "_plans_in_use", list_and_wait)
    monkeypatch.setattr(recordings, "lock", lock_and_tell)
    purging = asyncio.create_task(purge(api, run.id))
    await listed.wait()
    refused = await refusal_of(call())
    assert (refused.reason, (await purging).finished) == ("RECORDING_PURGED", True)
    assert len((await api.executor.ListRuns(ListRunsRequest())).runs) == len(kept)
    assert [(await settled(api, each.id)).evaluation.number for each in kept] == [1] * len(kept)


async def test_only_a_sealed_run_is_purged_and_only_with_a_reason(api, serve, stack):
    release = asyncio.Event()

    async def answer(call):
        await release.wait()
        return OK

    run = await start_run(api, suite_for(await serve(answer)))
    assert (await refusal_of(purge(api, run.id))).reason == "RUN_NOT_SEALED"
    executor = await asyncpg.connect(stack.database_url, user=role_of("executor"))
    await executor.execute("select executor.purge_run($1, 'me', 'why not', '')", run.id)
    await executor.close()
    await api.executor.CancelRun(CancelRunRequest(run_id=run.id))
    release.set()
    await settled(api, run.id)
    assert (await refusal_of(purge(api, run.id, " "))).faults[0].place == "reason"
    for service in (api.planner, api.judge, api.aggregator):
        for name in (run.id, ""):
            refused = await refusal_of(service.FollowPurge(FollowPurgeRequest(run_id=name)))
            assert refused.reason == "RUN_NOT_PURGED"
    assert (await export(api, run.id)).complete


async def test_a_service_cannot_remove_part_of_a_run_with_the_purges_helpers(api, stack):
    run = await run_rows(api, rows_saying("hello"))
    judge = await asyncpg.connect(stack.database_url, user=role_of("judge"))
    await judge.execute("set search_path = judge")
    with pytest.raises(asyncpg.InsufficientPrivilegeError):
        await judge.execute("select erase_by('attempt_id', $1)", [(await attempts_of(api, run.id))[0].id])
    await judge.close()


@pytest.mark.parametrize("repeat", [True, False])
async def test_an_interrupted_purge_is_finished(api, stack, places, marker, monkeypatch, repeat):
    async def down(*_):
        raise Refused("The aggregator is down.", reason="DOWN", code="UNAVAILABLE")

    async def is_finished():
        return (await api.executor.ListTombstones(ListTombstonesRequest())).tombstones[0].finished

    run = await run_rows(api, rows_saying(marker))
    with monkeypatch.context() as patch:
        patch.setattr(aggregators_purge, "erase", down)
        assert (await refusal_of(purge(api, run.id, "first"))).reason == "PURGE_UNFINISHED"
        assert "planner.recorded_rows" in await places(marker)
        assert not await is_finished()
    if repeat:
        assert (await purge(api, run.id, "second")).reason == "first"
    else:
        async with connect(stack, work=True):
            await until(is_finished)
    assert await places(marker) == set()


async def test_a_judge_at_work_brings_nothing_back(session, stack, project, serve, places, marker):
    release, api = asyncio.Event(), session.api

    async def slowly(call):
        await release.wait()
        return verdict(call)

    judge = await serve(slowly)
    suite = suite_for(await serve(lambda _: {"answer": marker}), judge, criteria=[POLITE])
    async with connect(replace(stack, project=project), work=True) as worker:
        run = await start_run(worker.api, suite, 3)

        async def is_sealed_and_being_judged():
            return judge.open == 3 and (await get_run(api, run.id)).history

        await until(is_sealed_and_being_judged)
        await purge(api, run.id)
        release.set()
    assert await places(marker) == set()
    assert await places(run.id) <= TRACES


async def test_a_judge_that_has_claimed_purged_attempts_can_still_stop(
    stack, project, serve, places, monkeypatch
):
    claimed, purged, read = asyncio.Event(), asyncio.Event(), Backlog.take

    async def read_later(backlog, sequences):
        claimed.set()
        await purged.wait()
        return await read(backlog, sequences)

    monkeypatch.setattr(Backlog, "take", read_later)
    async with connect(replace(stack, project=project), work=True) as worker:
        run = await start_run(worker.api, suite_for(await serve(lambda _: OK)))
        await claimed.wait()
        await purge(worker.api, run.id)
        purged.set()
    assert await places(run.id) <= TRACES


async def test_a_worker_that_read_the_run_before_its_purge_cannot_start_it_again(api, admin):
    run = await run_rows(api, rows_saying("hello"))
    first_rows = {
        table: await admin.fetchval(f"select to_json(t) from {table} t where run_id = $1", run.id)
        for table in ("judge.evaluations", "aggregator.projections")
    }
    await purge(api, run.id)
    for table, row in first_rows.items():
        await admin.execute(f"set search_path = {table.partition('.')[0]}")
        with pytest.raises(asyncpg.NoDataFoundError):
            await admin.execute(
                f"insert into {table} select * from json_populate_record(null::{table}, $1)", row
            )


async def test_look_ups_find_the_tombstone_and_latest_does_not_slip_back(api, cli):
    older, run = await run_rows(api, rows_saying("older")), await run_rows(api, rows_saying("newer"))
    attempt, digest = (await attempts_of(api, run.id))[0], (await export(api, run.id)).digest
    purged = (await cli("purge", "latest", "--reason", "客户要求", "--format", "json")).json()
    assert (purged["run_id"], purged["digest"]) == (run.id, digest)
    assert (await purge(api, "latest")).run_id == run.id
    report, show, runs = await asyncio.gather(cli("report", run.id[:8]), cli("show", attempt.id), cli("runs"))
    assert (report.returncode, show.returncode, runs.returncode) == (2, 2, 0)
    for told in (report, show, runs):
        assert f"Run {run.id} was purged by tester" in told.stderr and "客户要求" in told.stderr
    assert older.id in runs.stdout and run.id not in runs.stdout
