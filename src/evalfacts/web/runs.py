"""The list of runs, and each suite's trend over them."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable

from aiohttp import web

from evalfacts.client.summary import verdict_word
from evalfacts.v1.aggregator_pb2 import GetReportRequest, Report
from evalfacts.v1.executor_pb2 import RUN_STATE_SEALED, ListRunsRequest
from evalfacts.v1.planner_pb2 import GetPlanRequest, ListSuitesRequest
from evalfacts.web.visit import Visit

_RUNS = 20
# No one service knows a run's result and type, so a filtered list reads on for up to this many pages.
_PAGES_SEARCHED = 5
_SUITES = 200
# How many runs the chart of a chosen suite reaches back.
_TREND_RUNS = 50


def _trends(reports: Iterable[Report]) -> dict[str, list[Report]]:
    """Oldest first. A run that has not made all its attempts would look like a fall in the pass rate."""
    trends = defaultdict[str, list[Report]](list)
    for report in reports:
        if report.settled and report.run.state == RUN_STATE_SEALED and report.run.cause != "canceled":
            trends[report.run.suite].insert(0, report)
    return {suite: runs for suite, runs in trends.items() if len(runs) > 1}


async def page(visit: Visit) -> web.Response:
    api, types = visit.api, dict[str, str]()

    async def read(size: int, token: str) -> tuple[list[Report], str]:
        request = ListRunsRequest(suite=visit["suite"], page_size=size, page_token=token)
        found = await api.executor.ListRuns(request)
        new_plans = {run.plan_id for run in found.runs} - types.keys()
        plans = await asyncio.gather(*(api.planner.GetPlan(GetPlanRequest(plan_id=p)) for p in new_plans))
        types.update((plan.id, plan.content.suite.run_type) for plan in plans)
        wanted = [run.id for run in found.runs if visit["type"] in ("", types[run.plan_id])]
        reports = await asyncio.gather(
            *(api.aggregator.GetReport(GetReportRequest(run_id=r)) for r in wanted)
        )
        return reports, found.next_page_token

    # The charts have every result: one of passes alone would hide each fall.
    charted, listed, next_page = list[Report](), list[Report](), visit["page"]
    for _ in range(_PAGES_SEARCHED):
        reports, next_page = await read(_RUNS, next_page)
        charted += reports
        listed += [report for report in reports if visit["result"] in ("", verdict_word(report))]
        if len(listed) >= _RUNS or not next_page:
            break
    if visit["suite"] and next_page and len(charted) < _TREND_RUNS:
        charted += (await read(_TREND_RUNS - len(charted), next_page))[0]
    suites = await api.planner.ListSuites(ListSuitesRequest(page_size=_SUITES))
    return visit.page(
        "runs.html",
        reports=listed,
        types=types,
        trends=_trends(charted),
        suites=[suite.name for suite in suites.suites],
        next_page=next_page,
    )
