"""The list of runs, and each suite's trend over them."""

import asyncio
from collections import defaultdict

from aiohttp import web

from evalfacts.client.summary import verdict_word
from evalfacts.v1.aggregator_pb2 import GetReportRequest, Report
from evalfacts.v1.executor_pb2 import ListRunsRequest
from evalfacts.v1.planner_pb2 import GetPlanRequest, ListSuitesRequest
from evalfacts.web.visit import Visit

_RUNS = 20
# No one service knows a run's result and type, so a filtered list reads on for up to this many pages.
_PAGES_SEARCHED = 5
_SUITES = 200


async def page(visit: Visit) -> web.Response:
    api, reports, types = visit.api, list[Report](), dict[str, str]()
    request = ListRunsRequest(suite=visit["suite"], page_size=_RUNS, page_token=visit["page"])
    for _ in range(_PAGES_SEARCHED):
        found = await api.executor.ListRuns(request)
        new_plans = {run.plan_id for run in found.runs} - types.keys()
        plans = await asyncio.gather(*(api.planner.GetPlan(GetPlanRequest(plan_id=p)) for p in new_plans))
        types.update((plan.id, plan.content.suite.run_type) for plan in plans)
        wanted = [run.id for run in found.runs if visit["type"] in ("", types[run.plan_id])]
        read = await asyncio.gather(*(api.aggregator.GetReport(GetReportRequest(run_id=r)) for r in wanted))
        reports += [report for report in read if visit["result"] in ("", verdict_word(report))]
        request.page_token = found.next_page_token
        if len(reports) >= _RUNS or not request.page_token:
            break
    trends: dict[str, list[Report]] = defaultdict(list)
    for report in reports:
        trends[report.run.suite].insert(0, report)
    suites = await api.planner.ListSuites(ListSuitesRequest(page_size=_SUITES))
    return visit.page(
        "runs.html",
        reports=reports,
        types=types,
        trends={suite: runs for suite, runs in trends.items() if len(runs) > 1},
        suites=[suite.name for suite in suites.suites],
        next_page=request.page_token,
    )
