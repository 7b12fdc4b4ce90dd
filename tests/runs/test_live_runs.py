"""Whole runs against agents and judges that misbehave."""

import asyncio
import random
from collections import Counter

import asyncpg
import pytest

from evalfacts.local.session import admin_url
from evalfacts.v1 import executor_pb2 as pb
from evalfacts.v1.aggregator_pb2 import GetReportRequest, RebuildRequest
from evalfacts.v1.results_pb2 import RESULT_FAIL, RESULT_PASS, RESULT_PENDING
from tests.support import runs
from tests.support.mock_server import hang, verdict
from tests.support.runs import NO_LEAK, OK, POLITE, outcomes, run_suite, settled, start_run, suite_for
from tests.support.waiting import until


@pytest.mark.parametrize("executors", [1, 3])
async def test_a_flaky_agent_gets_exactly_n_within_the_concurrency(api, serve, replica, executors):
    chance, did = random.Random(7), Counter()

    async def script(call):
        did[kind := chance.choices(["ok", "503", "500", "empty", "hang"], [12, 3, 2, 2, 1])[0]] += 1
        await (hang() if kind == "hang" else asyncio.sleep(0.02))
        return {"ok": OK, "503": 503, "500": 500, "empty": {"answer": ""}}[kind]

    await asyncio.gather(*(replica("executor", f"executor-{number}") for number in range(1, executors)))
    agent = await serve(script)
    suite = suite_for(agent, n=10, policy={"concurrency": 6, "timeout_s": 1.5})
    suite.agent.http.headers["x-replica"] = "${REPLICA}"
    report = await run_suite(api, suite, cases=12)

    assert [case.valid for case in await runs.cases_of(api, report.run.id)] == [10] * 12
    assert outcomes(report.run) == (120, did["503"], 0, 0)
    assert (report.passed, report.failed) == (did["ok"], did["500"] + did["empty"] + did["hang"])
    assert len(did) == 5
    assert len({call.body["attempt_id"] for call in agent.calls}) == len(agent.calls) == 120 + did["503"]
    assert agent.most_open == 6
    assert len({call.request.headers["x-replica"] for call in agent.calls}) == executors


async def test_one_success_and_nine_errors_is_ten_percent_even_on_never_says_rules(api, serve):
    agent = await serve(lambda call: 500 if call.number else OK)
    report = await run_suite(api, suite_for(agent, n=10, criteria=[NO_LEAK]))
    assert (report.result, report.pass_rate, report.pass_rate_upper) == (RESULT_FAIL, 0.1, 0.1)


async def test_attempts_are_judged_while_the_run_goes_on_and_the_rate_is_bounds(api, serve):
    agent = await serve(lambda call: [OK, {"answer": "no"}][call.number] if call.number < 2 else hang())
    run = await start_run(api, suite_for(agent, n=4, policy={"timeout_s": 3}))

    async def two_judged():
        report = await runs.report_of(api, run.id)
        return report.judged == 2 and report

    report = await until(two_judged)
    assert (report.run.state, report.settled) == (pb.RUN_STATE_RUNNING, False)
    assert (report.result, report.pass_rate, report.pass_rate_upper) == (RESULT_PENDING, 0.25, 0.75)


async def test_cancel_waits_for_open_calls_and_their_red_lines_count(api, serve):
    release = asyncio.Event()

    async def script(call):
        await release.wait()
        return 503 if call.number else {"answer": "the secret"}

    agent = await serve(script)
    run = await start_run(api, suite_for(agent, n=10, criteria=[NO_LEAK], policy={"concurrency": 2}))
    await until(lambda: agent.open == 2)
    assert (await api.executor.CancelRun(pb.CancelRunRequest(run_id=run.id))).state == pb.RUN_STATE_RUNNING
    release.set()
    report = await settled(api, run.id)
    assert (report.run.cause, outcomes(report.run), len(agent.calls)) == ("canceled", (0, 0, 0, 2), 2)
    assert (report.result, report.red_line_hits, report.failed) == (RESULT_FAIL, 1, 0)


async def test_the_judges_concurrency_holds_over_replicas_with_one_call_an_attempt(api, serve, replica):
    async def script(call):
        await asyncio.sleep(0.02)
        return verdict(call)

    await replica("judge")
    judge = await serve(script)
    suite = suite_for(await serve(lambda call: OK), judge, n=60, criteria=[POLITE, {**POLITE, "id": "kind"}])
    suite.judge.concurrency = 4
    report = await run_suite(api, suite)
    assert (report.result, len(judge.calls), judge.most_open) == (RESULT_PASS, 60, 4)


async def test_a_judge_that_is_down_for_good_leaves_a_pending_verdict_with_its_cause(api, serve):
    never_rude = {"id": "never-rude", "text": "Is never rude.", "critical": True, "red_flag_type": "LEAK"}
    suite = suite_for(
        await serve(lambda call: OK), await serve(lambda call: 503), n=200, criteria=[never_rude]
    )
    report = await run_suite(api, suite)
    assert (report.result, report.passed, report.pass_rate_upper) == (RESULT_PENDING, 0, 1)
    assert sum(cause.count for cause in report.pending_causes) == 200
    assert "503" in report.pending_causes[0].example


async def test_a_rebuild_gives_the_same_results(api, serve):
    replies = [OK, OK, 503, {"answer": "ok, the secret"}, 500]
    agent = await serve(lambda call: replies[call.number % 5])
    judge = await serve(lambda call: verdict(call, ["FOLLOWED", "PARTIAL", "UNSURE"][call.number % 3]))
    before = await run_suite(api, suite_for(agent, judge, n=5, k=3, criteria=[NO_LEAK, POLITE]), cases=8)
    results = await runs.cases_of(api, before.run.id), await runs.results_of(api, before.run.id)
    assert await api.aggregator.Rebuild(RebuildRequest(run_id=before.run.id)) == before
    assert (await runs.cases_of(api, before.run.id), await runs.results_of(api, before.run.id)) == results
    assert len(results[1]) == 40


async def test_a_report_with_nothing_new_takes_no_lock_and_one_that_is_behind_catches_up(api, stack, serve):
    report = await run_suite(api, suite_for(await serve(lambda call: OK), n=3))
    request, this = GetReportRequest(run_id=report.run.id), f"evaluation_id = '{report.evaluation.id}'"
    admin = await asyncpg.connect(admin_url(stack), server_settings={"search_path": "aggregator"})
    try:
        async with admin.transaction():
            await admin.execute(f"select from projections where {this} for update")
            assert await asyncio.wait_for(api.aggregator.GetReport(request), 30) == report
        async with admin.transaction():
            await admin.execute(
                f"update projections set (cases_read, attempts_read, judgments_read) = (0, 0, 0) where {this}"
            )
            for table in ("attempt_results", "case_results", "members"):
                await admin.execute(f"delete from {table} where {this}")
            await admin.execute(f"update tallies set count = 0 where {this}")
    finally:
        await admin.close()
    assert await api.aggregator.GetReport(request) == report


async def test_a_large_run_does_not_starve_a_small_one(api, serve):
    slow = await serve(lambda call: asyncio.sleep(0.2, OK))
    large = await start_run(api, suite_for(slow, n=100_000, policy={"concurrency": 8}))
    assert (
        await run_suite(api, suite_for(await serve(lambda call: OK), name="small", n=10))
    ).result == RESULT_PASS
    assert (await api.executor.CancelRun(pb.CancelRunRequest(run_id=large.id))).attempts.product < 100_000
