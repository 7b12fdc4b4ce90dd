"""`run`, `rerun`, `resume` and `cancel`: the commands that set a run moving and see it to its report."""

import asyncio
from collections.abc import Mapping

from evalfacts.actions.preflight import check_rerun
from evalfacts.actions.running import cancel_run, resume_run, start_run
from evalfacts.actions.watching import watch
from evalfacts.cli import terminal
from evalfacts.cli.commands.options import ReportFormat
from evalfacts.cli.formats.output import Output
from evalfacts.cli.planning import Selection
from evalfacts.cli.process import Exit
from evalfacts.cli.reporting import print_report
from evalfacts.cli.terminal.progress import showing_progress
from evalfacts.cli.terminal.signals import stop_request
from evalfacts.local.session import Session, connect
from evalfacts.v1.executor_pb2 import GetRunRequest, Run
from evalfacts.v1.planner_pb2 import GetPlanRequest, Plan


async def run(selection: Selection, labels: Mapping[str, str], replace_unknown: bool, output: Output) -> Exit:
    suite_file = selection.read()
    attempts = suite_file.rough_attempts(selection.n)
    async with connect(work=True, attempts=attempts) as session:
        plan = await selection.freeze(suite_file, session.api)
        return await start(session, plan, labels, replace_unknown, output)


async def rerun(run_id: str, labels: Mapping[str, str], replace_unknown: bool, output: Output) -> Exit:
    async with connect(work=True) as session:
        api = session.api
        earlier = await api.executor.GetRun(GetRunRequest(run_id=run_id))
        plan = await api.planner.GetPlan(GetPlanRequest(plan_id=earlier.plan_id))
        await check_rerun(api, plan)
        return await start(session, plan, labels, replace_unknown, output, earlier)


async def resume(run_id: str, replace_unknown: bool, output: Output) -> Exit:
    async with connect(work=True) as session:
        stop = stop_request()
        run = await resume_run(session, run_id, replace_unknown, terminal.say)
        return await finish(session, run, stop, output)


async def cancel(run_id: str, output: Output) -> None:
    async with connect(work=True) as session:
        run = await cancel_run(session.api, run_id, terminal.say)
        await finish(session, run, stop_request(), output)


async def start(
    session: Session,
    plan: Plan,
    labels: Mapping[str, str],
    replace_unknown: bool,
    output: Output,
    earlier: Run | None = None,
) -> Exit:
    stop = stop_request()
    run = await start_run(session, plan, labels, replace_unknown, terminal.say, earlier)
    return await finish(session, run, stop, output)


async def follow(session: Session, run: Run, stop: asyncio.Event, output: Output) -> None:
    with showing_progress(run) as show:
        await watch(session, run, stop, show, terminal.say)
    if output.printed is ReportFormat.TEXT and terminal.stderr.is_terminal:
        terminal.say("")


async def finish(session: Session, run: Run, stop: asyncio.Event, output: Output) -> Exit:
    await follow(session, run, stop, output)
    return await print_report(session.api, run.id, "", output, leaving=stop.is_set())
