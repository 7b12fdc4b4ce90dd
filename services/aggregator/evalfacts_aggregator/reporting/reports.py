"""Reports for callers: up to date when the other services can be asked, and marked when they cannot."""

import asyncio
from collections.abc import AsyncGenerator

from sqlalchemy import select

from evalfacts.errors import Refused, not_found
from evalfacts.runtime.faults import INTERNAL_ERROR
from evalfacts.runtime.service import Runtime
from evalfacts.runtime.serving.caller import Caller
from evalfacts.runtime.tasks import poll_interval
from evalfacts.v1.aggregator_pb2 import Report
from evalfacts.v1.planner_pb2 import PlanContent
from evalfacts_aggregator.projecting import store
from evalfacts_aggregator.projecting.projector import Projector
from evalfacts_aggregator.reporting.report import make_report
from evalfacts_aggregator.tables import projections

# How long a reader waits for a backlog before getting a report that says it is behind.
_CATCH_UP_S = 10
# A watcher whose run is followed by another replica looks for itself this often.
_WATCH_POLL_S = 0.5


def _refuse_if_stopped(report: Report) -> None:
    """For whoever waits for a run that will go no further by itself."""
    run, evaluation = report.run, report.evaluation
    if run.cause == INTERNAL_ERROR and evaluation.number == 1:
        cause = run.cause_detail
    elif evaluation.fault and not evaluation.superseded:
        cause = evaluation.fault
    else:
        return
    message = (
        f"Run {run.id} met an internal error. {cause}\n"
        f"What was stored is kept. Once that is mended: evalfacts resume {run.id}"
    )
    raise Refused(message, reason="SET_ASIDE", code="INTERNAL")


class Reports:
    def __init__(self, runtime: Runtime, projector: Projector) -> None:
        self._runtime = runtime
        self._projector = projector

    async def get(self, caller: Caller, name: str, evaluation_id: str, *, whole: bool = False) -> Report:
        try:
            run = await self._runtime.find_run(caller, name)
            name = run.id
            if evaluation_id.removeprefix("e").isdigit():
                evaluation_id = f"{name}-e{evaluation_id.removeprefix('e')}"
            elif evaluation_id and not evaluation_id.startswith(name):
                raise not_found("evaluation", f"{evaluation_id} of run {name}")
            report, _ = await self._projector.catch_up(
                caller.project, name, evaluation_id, seconds=_CATCH_UP_S, whole=whole, just_read=run
            )
        except Refused as error:
            if error.code == "UNAVAILABLE" and (stored := await self._stored(caller, name, evaluation_id)):
                return stored
            raise
        return report

    async def _stored(self, caller: Caller, run_id: str, evaluation_id: str) -> Report | None:
        async with self._runtime.db.transaction("REPEATABLE READ") as connection:
            rows = await connection.execute(
                select(projections).filter_by(project=caller.project, run_id=run_id)
            )
            known = [
                (Report.FromString(row.last_seen), row)
                for row in rows
                if evaluation_id in ("", row.evaluation_id)
            ]
            if not known:
                return None
            seen, row = max(known, key=lambda each: each[0].evaluation.number)
            counts, examples = await store.read_tally(connection, row.evaluation_id)
        plan = PlanContent.FromString(row.plan)
        return make_report(plan, seen.run, seen.evaluation, counts, examples, caught_up=False)

    async def watch(self, caller: Caller, name: str, evaluation_id: str) -> AsyncGenerator[Report, None]:
        """Summaries as they change; the last is settled."""
        report = await self.get(caller, name, evaluation_id)
        run_id, evaluation_id = report.run.id, evaluation_id and report.evaluation.id
        # Only now: a summary made before the first could show a pause that has since been resumed.
        news: asyncio.Queue[Report] = asyncio.Queue()
        self._projector.watch(run_id, news)
        try:
            while True:
                yield (shown := report)
                _refuse_if_stopped(report)
                if report.settled:
                    return
                while report == shown or evaluation_id not in ("", report.evaluation.id):
                    poll_s = poll_interval(_WATCH_POLL_S, self._projector.watched)
                    try:
                        report = await asyncio.wait_for(news.get(), poll_s)
                    except TimeoutError:
                        report = await self.get(caller, run_id, evaluation_id)
                    if report.evaluation.superseded and not evaluation_id:
                        report = shown
        finally:
            self._projector.unwatch(run_id, news)
