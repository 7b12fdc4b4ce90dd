"""`run`, `rerun`, `resume` and `cancel`: the commands that set a run moving and see it to its report."""

import asyncio
from collections.abc import Mapping
from uuid import uuid4

from evalfacts.cli import terminal
from evalfacts.cli.options import Format
from evalfacts.cli.planning import Selection
from evalfacts.cli.process import Exit
from evalfacts.cli.reporting import print_report
from evalfacts.cli.signals import stop_request
from evalfacts.cli.watching import poll_run, take_over_judging, watch
from evalfacts.cli.words import count
from evalfacts.errors import Fault, Refused
from evalfacts.local.session import Session, connect
from evalfacts.settings import Settings
from evalfacts.v1.aggregator_pb2 import GetReportRequest
from evalfacts.v1.executor_pb2 import (
    RUN_STATE_SEALED,
    CancelRunRequest,
    CheckAgentRequest,
    GetRunRequest,
    ResumeRunRequest,
    Run,
    StartRunRequest,
)
from evalfacts.v1.planner_pb2 import GetPlanRequest, Plan


async def run(selection: Selection, labels: Mapping[str, str], replace_unknown: bool, output: Format) -> Exit:
    suite_file = selection.read()
    async with connect(Settings.from_environment(), work=True) as session:
        plan = await selection.freeze(suite_file, session.api)
        return await start(session, plan, labels, replace_unknown, output)


async def rerun(run_id: str, labels: Mapping[str, str], replace_unknown: bool, output: Format) -> Exit:
    async with connect(Settings.from_environment(), work=True) as session:
        api = session.api
        earlier = await api.executor.GetRun(GetRunRequest(run_id=run_id))
        plan = await api.planner.GetPlan(GetPlanRequest(plan_id=earlier.plan_id))
        preflight = await api.executor.CheckAgent(CheckAgentRequest(agent=plan.content.suite.agent))
        if faults := [Fault(problem.field, problem.message) for problem in preflight.problems]:
            raise Refused("The plan cannot run again.", reason="PREFLIGHT_FAILED", faults=faults)
        return await start(session, plan, labels, replace_unknown, output)


async def resume(run_id: str, replace_unknown: bool, output: Format) -> Exit:
    async with connect(Settings.from_environment(), work=True) as session:
        api = session.api
        run = await api.executor.GetRun(GetRunRequest(run_id=run_id))
        stop = stop_request()
        if run.state != RUN_STATE_SEALED:
            run = await api.executor.ResumeRun(
                ResumeRunRequest(
                    request_id=uuid4().hex, run_id=run.id, replace_unknown=replace_unknown, pool=session.pool
                )
            )
        elif (await api.aggregator.GetReport(GetReportRequest(run_id=run.id))).settled:
            message = f"Run {run.id} is finished. To make new attempts: evalfacts rerun {run.id}"
            raise Refused(message, reason="RUN_SEALED", code="FAILED_PRECONDITION")
        await take_over_judging(session, run)
        terminal.say(f"Resuming run {run.id}, with {run.attempts.product:,} of {run.planned:,} attempts made")
        return await finish(session, run, stop, output)


async def cancel(run_id: str, output: Format) -> None:
    async with connect(Settings.from_environment(), work=True) as session:
        api = session.api
        run = await api.executor.GetRun(GetRunRequest(run_id=run_id))
        run = await api.executor.CancelRun(CancelRunRequest(request_id=uuid4().hex, run_id=run.id))
        waiting = f"; waiting for {count(run.open_calls, 'open call')}" if run.open_calls else ""
        terminal.say(f"Canceling run {run.id}{waiting}")
        run = await poll_run(api, run, until=lambda run: run.state == RUN_STATE_SEALED)
        await finish(session, run, stop_request(), output)


async def start(
    session: Session, plan: Plan, labels: Mapping[str, str], replace_unknown: bool, output: Format
) -> Exit:
    stop = stop_request()
    run = await session.api.executor.StartRun(
        StartRunRequest(
            request_id=uuid4().hex,
            plan_id=plan.id,
            labels=labels,
            pool=session.pool,
            replace_unknown=replace_unknown,
        )
    )
    size = f"{count(plan.content.case_count, 'case')}, {count(run.planned, 'attempt')}"
    terminal.say(f"Run {run.id} of {run.suite}: {size}")
    return await finish(session, run, stop, output)


async def finish(session: Session, run: Run, stop: asyncio.Event, output: Format) -> Exit:
    await watch(session, run, stop)
    if output is Format.TEXT and terminal.stderr.is_terminal:
        terminal.say("")
    return await print_report(session.api, run.id, "", output, leaving=stop.is_set())
