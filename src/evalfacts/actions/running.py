"""Starts, resumes and cancels runs. Each returns the run, to be watched."""

from collections.abc import Mapping
from uuid import uuid4

from evalfacts.actions.preflight import check_resume
from evalfacts.actions.watching import Say, poll_run, take_over_judging
from evalfacts.client.api import Api
from evalfacts.client.results.report import report_of
from evalfacts.client.words import count
from evalfacts.errors import Refused
from evalfacts.local.session import Session
from evalfacts.v1.executor_pb2 import (
    RUN_STATE_RUNNING,
    RUN_STATE_SEALED,
    CancelRunRequest,
    GetRunRequest,
    PauseRunRequest,
    ResumeRunRequest,
    Run,
    StartRunRequest,
)
from evalfacts.v1.planner_pb2 import Plan


async def start_run(
    session: Session,
    plan: Plan,
    labels: Mapping[str, str],
    replace_unknown: bool,
    say: Say,
    earlier: Run | None = None,
) -> Run:
    run: Run = await session.api.executor.StartRun(
        StartRunRequest(
            request_id=uuid4().hex,
            plan_id=plan.id,
            labels=labels,
            pool=session.pool_for(earlier),
            replace_unknown=replace_unknown,
        )
    )
    size = f"{count(plan.content.case_count, 'case')}, {count(run.planned, 'attempt')}"
    say(f"Run {run.id} of {run.suite}: {size}")
    return run


async def resume_run(session: Session, run_id: str, replace_unknown: bool, say: Say) -> Run:
    api = session.api
    run: Run = await api.executor.GetRun(GetRunRequest(run_id=run_id))
    if run.state == RUN_STATE_SEALED and (await report_of(api, run.id)).settled:
        message = f"Run {run.id} is finished. To make new attempts: evalfacts rerun {run.id}"
        raise Refused(message, reason="RUN_SEALED", code="FAILED_PRECONDITION")
    # A run that remote workers are busy with goes on regardless, and is only being watched again.
    if session.pool or run.state != RUN_STATE_RUNNING or not run.attended:
        await _check_or_pause(api, run)
    if run.state != RUN_STATE_SEALED:
        run = await api.executor.ResumeRun(
            ResumeRunRequest(
                request_id=uuid4().hex,
                run_id=run.id,
                replace_unknown=replace_unknown,
                pool=session.pool_for(),
            )
        )
    await take_over_judging(session, run)
    say(f"Resuming run {run.id}, with {run.attempts.product:,} of {run.planned:,} attempts made")
    return run


async def _check_or_pause(api: Api, run: Run) -> None:
    try:
        await check_resume(api, run)
    except Refused:
        # Its command was killed. Only once it is paused can a rejudge give it another judge.
        if run.state == RUN_STATE_RUNNING and not run.attended:
            await api.executor.PauseRun(PauseRunRequest(request_id=uuid4().hex, run_id=run.id))
        raise


async def cancel_run(api: Api, run_id: str, say: Say) -> Run:
    run = await api.executor.GetRun(GetRunRequest(run_id=run_id))
    run = await api.executor.CancelRun(CancelRunRequest(request_id=uuid4().hex, run_id=run.id))
    waiting = f"; waiting for {count(run.open_calls, 'open call')}" if run.open_calls else ""
    say(f"Canceling run {run.id}{waiting}")
    return await poll_run(api, run, until=lambda run: run.state == RUN_STATE_SEALED)
