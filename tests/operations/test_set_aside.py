"""A fault of our own ends with its cause, blocks no other work and loses nothing that was stored."""

import asyncio
from dataclasses import replace

import pytest
from sqlalchemy import literal, select

from evalfacts.actions.overriding import until_judged
from evalfacts.errors import Refused
from evalfacts.local.session import connect
from evalfacts.runtime.events import follower
from evalfacts.runtime.faults import may_pass
from evalfacts.runtime.plans import Plans
from evalfacts.runtime.storage.database import Database
from evalfacts.runtime.work import dispatch, job_loop
from evalfacts.v1.executor_pb2 import OUTCOME_UNKNOWN, RUN_STATE_PAUSED
from evalfacts.v1.judge_pb2 import ResumeEvaluationRequest
from evalfacts.v1.results_pb2 import RESULT_PASS, RESULT_PENDING
from evalfacts_aggregator.audit.verifying import verify
from evalfacts_aggregator.projecting.projector import Projector
from evalfacts_executor.job import RunJob
from evalfacts_judge import evaluations
from evalfacts_judge.job import EvaluationJob
from tests.audit.helpers import export
from tests.support.runs import (
    OK,
    attempts_of,
    get_run,
    outcomes,
    report_of,
    resume,
    run_suite,
    settled,
    start_run,
    suite_for,
)
from tests.support.waiting import until

BUG = KeyError("a private word")


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(dispatch, "_POLL_S", 0.1)
    monkeypatch.setattr(job_loop, "_POLL_S", 0.1)
    monkeypatch.setattr(job_loop, "_ASIDE_S", 0.2)
    monkeypatch.setattr(follower, "_ASIDE_S", 0.2)


@pytest.fixture
def fail(monkeypatch):
    """Makes a coroutine raise whenever `when(*its arguments)`, until the list that is returned is cleared."""

    def patch(owner, name, when, error=BUG):
        real, broken = getattr(owner, name), [True]

        async def call(*arguments, **options):
            if broken and when(*arguments):
                raise error
            return await real(*arguments, **options)

        monkeypatch.setattr(owner, name, call)
        return broken

    return patch


def sent(agent):
    return sorted(call.body["case_id"] for call in agent.calls)


async def stop_of(api, run_id):
    with pytest.raises(Refused) as refusal:
        await settled(api, run_id)
    assert refusal.value.code == "INTERNAL"
    assert "KeyError" in str(refusal.value) and "private" not in str(refusal.value)
    return str(refusal.value)


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (RunJob, "open"),
        (RunJob, "step"),
        (RunJob, "prepare"),
        (EvaluationJob, "open"),
        (EvaluationJob, "step"),
        (EvaluationJob, "prepare"),
    ],
)
async def test_a_job_that_cannot_go_on_stops_with_its_cause_while_others_run_and_can_be_resumed(
    stack, project, serve, fail, owner, name
):
    bad = []

    def is_bad(first, *rest):
        run_id = rest[-1] if name == "open" else getattr(first, "_run_id", None) or first._evaluation.id
        bad.append(run_id[:16])
        return bad[0] == bad[-1]

    broken = fail(owner, name, is_bad)
    async with connect(replace(stack, project=project), work=True) as session:
        api, agent = session.api, await serve(lambda call: OK)
        run = await start_run(api, suite_for(agent), cases=2)
        assert f"evalfacts resume {run.id}" in await stop_of(api, run.id)
        report = await report_of(api, run.id)
        assert report.result == RESULT_PENDING
        assert "KeyError" in (report.run.cause_detail if owner is RunJob else report.reason)
        other = await run_suite(api, suite_for(await serve(lambda call: OK), name="other"))
        assert other.result == RESULT_PASS

        await until(lambda: has_no_open_calls(api, run.id))
        broken.clear()
        await api.judge.ResumeEvaluation(ResumeEvaluationRequest(run_id=run.id))
        report = await (resume if owner is RunJob else settled)(api, run.id)
        assert (report.result, sent(agent)) == (RESULT_PASS, ["c0", "c1"])


async def test_waiting_for_an_override_to_be_judged_ends_when_judging_is_set_aside(
    stack, project, serve, fail
):
    fail(EvaluationJob, "step", lambda *_: True)
    async with connect(replace(stack, project=project), work=True) as session:
        run = await start_run(session.api, suite_for(await serve(lambda call: OK)))
        await stop_of(session.api, run.id)
        await until(lambda: has_no_open_calls(session.api, run.id))
        with pytest.raises(Refused, match=f"KeyError.*\n.*evalfacts resume {run.id}"):
            await asyncio.wait_for(until_judged(session, run.id), 10)


async def has_no_open_calls(api, run_id):
    return not (await get_run(api, run_id)).open_calls


@pytest.mark.parametrize("stage", ["work", "store"])
async def test_an_attempt_that_cannot_be_stored_is_unknown_and_the_rest_of_its_batch_is_kept(
    api, serve, fail, stage, caplog
):
    if stage == "work":
        fail(RunJob, "_attempt", lambda job, attempt, call: attempt.case_id == "c1")
    else:
        fail(RunJob, "step", lambda job, _, results, *rest: any(a.reply.answer == "odd" for a in results))
    agent = await serve(lambda call: {"answer": "odd"} if call.body["case_id"] == "c1" else OK)
    report = await run_suite(api, suite_for(agent), cases=4)
    assert (report.run.cause, outcomes(report.run), report.passed) == ("unknown_attempts", (3, 0, 1, 0), 3)
    (lost,) = [each for each in await attempts_of(api, report.run.id) if each.outcome == OUTCOME_UNKNOWN]
    assert (lost.case_id, lost.rule, "KeyError" in lost.error) == ("c1", "executor_error", True)
    assert len(sent(agent)) == len(set(sent(agent)))
    assert [record.trace_id for record in caplog.records if record.levelname == "ERROR"] == [lost.id]


async def test_results_are_kept_while_nothing_can_be_stored(api, serve, fail):
    agent = await serve(lambda call: OK)
    broken = fail(RunJob, "step", lambda *_: agent.calls)
    run = await start_run(api, suite_for(agent))
    await stop_of(api, run.id)
    assert (await get_run(api, run.id)).state == RUN_STATE_PAUSED
    broken.clear()
    await until(lambda: has_no_open_calls(api, run.id))
    report = await resume(api, run.id)
    assert (report.result, outcomes(report.run), len(agent.calls)) == (RESULT_PASS, (1, 0, 0, 0), 1)


@pytest.mark.parametrize("stage", ["work", "store"])
async def test_judgments_that_cannot_be_stored_are_pending_with_the_cause(api, serve, fail, stage):
    def is_spoilt(done):
        return done.attempt.case_id == "c1" and not done.bound.judgments[0].cause

    if stage == "work":
        fail(EvaluationJob, "_judge", lambda job, attempt, *rest: attempt.case_id == "c1" and not rest[-1])
    else:
        fail(EvaluationJob, "step", lambda job, _, results, *rest: any(map(is_spoilt, results)))
    report = await run_suite(api, suite_for(await serve(lambda call: OK)), cases=3)
    (cause,) = report.pending_causes
    assert (report.result, report.passed, cause.name) == (RESULT_PENDING, 2, "judging_crashed")
    assert "KeyError" in cause.example


async def test_a_judge_that_cannot_take_in_a_run_says_so(api, serve, fail):
    release = asyncio.Event()

    async def script(call):
        await release.wait()
        return OK

    run = await start_run(api, suite_for(await serve(script)))
    await report_of(api, run.id)
    fail(evaluations, "follow", lambda *_: True)
    release.set()
    assert "judge" in await stop_of(api, run.id)


async def test_a_projection_that_fails_is_reported_once_and_made_when_it_can_be(api, serve, fail, caplog):
    def set_aside():
        return [record for record in caplog.records if "projection is set aside" in record.getMessage()]

    broken = fail(Projector, "_commit", lambda self, plan, *rest: plan.content.suite.name == "odd")
    agent = await serve(lambda call: OK)
    run = await start_run(api, suite_for(agent, name="odd"))
    await stop_of(api, run.id)
    await until(set_aside)
    assert (await run_suite(api, suite_for(agent))).result == RESULT_PASS
    broken.clear()
    assert ((await settled(api, run.id)).result, len(set_aside())) == (RESULT_PASS, 1)


@pytest.mark.parametrize("name", ["step", "prepare"])
async def test_an_outage_outlasts_the_tries_that_a_fault_gets(api, serve, fail, name):
    left = [None] * (job_loop.TRIES + 1)
    fail(RunJob, name, lambda *_: left and not left.pop(), ConnectionRefusedError())
    report = await run_suite(api, suite_for(await serve(lambda call: OK)))
    assert (report.result, outcomes(report.run), left) == (RESULT_PASS, (1, 0, 0, 0), [])


@pytest.mark.parametrize("worker", [RunJob, EvaluationJob])
async def test_a_draining_worker_hands_back_what_an_outage_keeps_it_from_preparing(
    stack, project, serve, fail, worker, tmp_path
):
    tried, agent = asyncio.Event(), await serve(lambda call: OK)
    down = Refused("The planner is down.", reason="UNAVAILABLE", code="UNAVAILABLE")
    settings = replace(stack, project=project)
    async with connect(settings, work=True, pool=project) as session:
        outages = [fail(worker, "prepare", lambda *_: tried.set() or True, down)]
        if worker is RunJob:
            outages.append(fail(Plans, "cases", lambda *_: True, down))
        run = await start_run(session.api, suite_for(agent), cases=2)
        await tried.wait()
        await session.drain()
        for outage in outages:
            outage.clear()
        report = await report_of(session.api, run.id)
        assert (report.run.cause, report.run.open_calls, report.evaluation.fault) == ("", 0, "")
    async with connect(settings, work=True, pool=project) as session:
        report = await settled(session.api, run.id)
        assert (report.result, report.run.attempts.unknown, sent(agent)) == (RESULT_PASS, 0, ["c0", "c1"])
        await export(session.api, run.id, bundle := tmp_path / "run.zip")
    assert not verify(bundle).mismatches


@pytest.mark.parametrize("value", ["nul \0", "surrogate \ud800", 2**70])
async def test_a_value_that_postgresql_cannot_take_is_not_taken_for_an_outage(stack, value):
    db = Database(stack.database_url, "executor")
    with pytest.raises(Exception) as failure:
        await db.rows(select(literal(value)))
    await db.close()
    assert not may_pass(failure.value)
