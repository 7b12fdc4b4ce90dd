"""Judges a run's stored attempts again."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from uuid import uuid4

from evalfacts.actions.preflight import check_rejudge, judging_plan
from evalfacts.actions.watching import Say
from evalfacts.client.api import Api
from evalfacts.client.suites import SuiteFile
from evalfacts.client.suites.writer import write_suite
from evalfacts.client.words import count
from evalfacts.errors import Fault, Refused, invalid
from evalfacts.local.session import Session
from evalfacts.v1.executor_pb2 import RUN_STATE_RUNNING, GetRunRequest, Run
from evalfacts.v1.judge_pb2 import RejudgeRequest
from evalfacts.v1.planner_pb2 import GetRevisionRequest, Plan


async def plan_rejudge(
    api: Api, run_id: str, suite_file: SuiteFile | None, sets: Sequence[str]
) -> tuple[Run, Plan]:
    run = await api.executor.GetRun(GetRunRequest(run_id=run_id))
    if run.state == RUN_STATE_RUNNING:
        advice = "Wait for it" if run.attended else f"Finish it with `evalfacts resume {run.id}`"
        message = f"Run {run.id} is still making attempts. {advice}, or cancel it."
        raise Refused(message, reason="RUN_NOT_FINISHED", code="FAILED_PRECONDITION")
    if suite_file:
        plan = await suite_file.plan(api, rejudge_of_plan_id=run.plan_id)
    else:
        plan = await _current_plan(api, run, sets)
    return run, plan


async def start_rejudge(session: Session, run: Run, plan: Plan, afresh: bool, say: Say) -> None:
    evaluation = await session.api.judge.Rejudge(
        RejudgeRequest(
            request_id=uuid4().hex, run_id=run.id, plan_id=plan.id, all=afresh, pool=session.pool_for(run)
        )
    )
    attempts = count(run.attempts.product, "attempt")
    say(f"Rejudging run {run.id} of {run.suite} as evaluation {evaluation.number}: {attempts}")


async def _current_plan(api: Api, run: Run, sets: Sequence[str]) -> Plan:
    """The plan that the run was last judged by, with `sets` applied, once its judge is found usable."""
    plan = await judging_plan(api, run)
    content = plan.content
    if sets:
        if not content.suite_revision_id:
            raise invalid("--set", "the run was not planned from a suite, so give one with --suite")
        revision = await api.planner.GetRevision(GetRevisionRequest(revision_id=content.suite_revision_id))
        with tempfile.TemporaryDirectory() as folder:
            await write_suite(api, revision.item, path := Path(folder, "suite.json"))
            try:
                suite_file = SuiteFile.read(path, sets)
                suite_file.import_path = list(plan.import_path)
                return await suite_file.plan(api, rejudge_of_plan_id=run.plan_id)
            except Refused as refusal:
                raise _without(folder, refusal) from None
    await check_rejudge(api, plan)
    return plan


def _without(folder: str, refusal: Refused) -> Refused:
    """The user has never seen the files in `folder`, so their names and lines would only mislead."""
    faults = [
        Fault((place.partition(": ")[2] or "the suite") if place.startswith(folder) else place, cause)
        for place, cause in refusal.faults
    ]
    message = refusal.message.replace(str(Path(folder, "suite.json")), "The changed suite")
    return Refused(message, reason=refusal.reason, code=refusal.code, faults=faults)
