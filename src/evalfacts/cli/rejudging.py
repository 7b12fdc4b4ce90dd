"""`rejudge` and `evaluations`."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from uuid import uuid4

from rich.text import Text

from evalfacts.cli import terminal
from evalfacts.cli.documents import evaluation_document
from evalfacts.cli.layout import columns, line
from evalfacts.cli.options import Format
from evalfacts.cli.process import Exit
from evalfacts.cli.running import finish
from evalfacts.cli.signals import stop_request
from evalfacts.cli.words import coloured, count, local_time
from evalfacts.client.api import Api, pages
from evalfacts.client.suite_writer import write_suite
from evalfacts.client.suites import SuiteFile
from evalfacts.errors import Fault, Refused, invalid
from evalfacts.local.session import connect
from evalfacts.settings import Settings
from evalfacts.v1.aggregator_pb2 import GetReportRequest, Report
from evalfacts.v1.executor_pb2 import RUN_STATE_RUNNING, GetRunRequest, Run
from evalfacts.v1.judge_pb2 import (
    CheckRubricRequest,
    GetEvaluationRequest,
    ListEvaluationsRequest,
    RejudgeRequest,
)
from evalfacts.v1.planner_pb2 import GetPlanRequest, GetRevisionRequest, Plan


async def rejudge(run_id: str, suite: Path | None, sets: Sequence[str], afresh: bool, output: Format) -> Exit:
    suite_file = SuiteFile.read(suite, sets) if suite else None
    async with connect(Settings.from_environment(), work=True) as session:
        api = session.api
        run = await api.executor.GetRun(GetRunRequest(run_id=run_id))
        if run.state == RUN_STATE_RUNNING:
            advice = "Wait for it" if run.attended else f"Finish it with `evalfacts resume {run.id}`"
            message = f"Run {run.id} is still making attempts. {advice}, or cancel it."
            raise Refused(message, reason="RUN_NOT_FINISHED", code="FAILED_PRECONDITION")
        if suite_file:
            plan = await suite_file.plan(api, rejudge_of_plan_id=run.plan_id)
        else:
            plan = await _current_plan(api, run, sets)
        stop = stop_request()
        evaluation = await api.judge.Rejudge(
            RejudgeRequest(
                request_id=uuid4().hex, run_id=run.id, plan_id=plan.id, all=afresh, pool=session.pool
            )
        )
        attempts = count(run.attempts.product, "attempt")
        terminal.say(f"Rejudging run {run.id} of {run.suite} as evaluation {evaluation.number}: {attempts}")
        return await finish(session, run, stop, output)


async def _current_plan(api: Api, run: Run, sets: Sequence[str]) -> Plan:
    """The plan that the run was last judged by, with `sets` applied, once its judge is found usable."""
    evaluation = await api.judge.GetEvaluation(GetEvaluationRequest(evaluation_id=run.id))
    plan: Plan = await api.planner.GetPlan(GetPlanRequest(plan_id=evaluation.plan_id))
    content = plan.content
    if sets:
        if not content.suite_revision_id:
            raise invalid("--set", "the run was not planned from a suite, so give one with --suite")
        revision = await api.planner.GetRevision(GetRevisionRequest(revision_id=content.suite_revision_id))
        with tempfile.TemporaryDirectory() as folder:
            await write_suite(api, revision.item, path := Path(folder, "suite.json"))
            try:
                return await SuiteFile.read(path, sets).plan(api, rejudge_of_plan_id=run.plan_id)
            except Refused as refusal:
                raise _without(folder, refusal) from None
    if content.judge_calls or content.suite.citations.support:
        preflight = await api.judge.CheckRubric(CheckRubricRequest(judge=content.suite.judge))
        if faults := [Fault(problem.field, problem.message) for problem in preflight.problems]:
            raise Refused("The run cannot be judged again.", reason="PREFLIGHT_FAILED", faults=faults)
    return plan


def _without(folder: str, refusal: Refused) -> Refused:
    """The user has never seen the files in `folder`, so their names and lines would only mislead."""
    faults = [
        Fault((place.partition(": ")[2] or "the suite") if place.startswith(folder) else place, cause)
        for place, cause in refusal.faults
    ]
    message = refusal.message.replace(str(Path(folder, "suite.json")), "The changed suite")
    return Refused(message, reason=refusal.reason, code=refusal.code, faults=faults)


async def evaluations(run_id: str, output: Format) -> None:
    async with connect(Settings.from_environment(), work=False) as session:
        api = session.api
        run = await api.executor.GetRun(GetRunRequest(run_id=run_id))
        reports = [
            await api.aggregator.GetReport(GetReportRequest(run_id=run.id, evaluation_id=evaluation.id))
            async for page in pages(api.judge.ListEvaluations, ListEvaluationsRequest(run_id=run.id))
            for evaluation in page.evaluations
        ]
    if output is Format.JSON:
        terminal.print_json(list(map(evaluation_document, reports)))
    else:
        heading = [
            Text(name, "dim") for name in ("NO", "STARTED", "BY", "CALLS", "SAVED", "PASSED", "RESULT")
        ]
        terminal.print_lines(columns([heading, *map(_row, reports)], right={0, 3, 4, 5}))


def _row(report: Report) -> list[Text]:
    evaluation = report.evaluation
    notes = {
        "current": not evaluation.superseded,
        "unfinished": evaluation.attempts_done < report.run.last_sequence,
    }
    return [
        Text(str(evaluation.number)),
        Text(local_time(evaluation.create_time, "%b %d %H:%M")),
        line(evaluation.actor, cells=20),
        Text(f"{evaluation.calls_made:,}"),
        Text(f"{evaluation.calls_saved:,}"),
        Text(f"{report.passed:,}/{report.planned:,}"),
        Text.assemble(
            coloured(report.result), *((f", {note}", "dim") for note, holds in notes.items() if holds)
        ),
    ]
