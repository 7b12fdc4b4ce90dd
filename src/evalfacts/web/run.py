"""A run's summary, as a page and as a file; its plan and evaluations; and canceling it."""

import asyncio
from typing import Any
from uuid import uuid4

from aiohttp import web

from evalfacts.client.api import Api
from evalfacts.client.catalog_diff import item_lines
from evalfacts.client.results import about
from evalfacts.client.results.report import changes_of
from evalfacts.client.results.summary import Summary, unmet_criteria
from evalfacts.v1.aggregator_pb2 import ListAttemptResultsRequest, Report
from evalfacts.v1.compare_pb2 import Comparison
from evalfacts.v1.executor_pb2 import CancelRunRequest, GetRunRequest
from evalfacts.v1.judge_pb2 import ListEvaluationsRequest
from evalfacts.v1.planner_pb2 import CatalogItem, GetPlanRequest
from evalfacts.web import matrix
from evalfacts.web.filters import Filters
from evalfacts.web.rendering import render_file
from evalfacts.web.visit import Visit, redirect

_RED_LINES = 5
_EXAMPLES = 3
_EVALUATIONS = 50
_CHANGES = 20
# Of each table of compliance: at first, and when all are asked for.
_ROWS, _MOST_ROWS = 30, 200


async def _overview(api: Api, report: Report) -> dict[str, Any]:
    red_lines = unmet_criteria(report, red=True)[:_RED_LINES]
    requests = [
        ListAttemptResultsRequest(**about(report), unmet_criterion_id=rule.id, page_size=_EXAMPLES)
        for rule in red_lines
    ]
    found = await asyncio.gather(*map(api.aggregator.ListAttemptResults, requests))
    return {
        "report": report,
        "state": Summary(report, ()),
        "red_lines": [(rule, page.attempts) for rule, page in zip(red_lines, found, strict=True)],
        "rules": matrix.worst_rules(report),
        "slots": matrix.SLOTS,
    }


async def page(visit: Visit) -> web.Response:
    api, report = visit.api, await visit.report()
    filters = Filters(visit, report)
    if filters.given:
        cases = await matrix.matching_cases(api, report, filters, visit.number("page"))
    else:
        cases = await matrix.worst_cases(api, report, visit["page"])
    return visit.page(
        "run.html",
        **await _overview(api, report),
        matrix=cases,
        filters=filters.given,
        first_column=visit.number("column"),
        columns=matrix.RULES,
        table_rows=_MOST_ROWS if visit["rows"] else _ROWS,
    )


async def report_html(api: Api, report: Report, comparison: Comparison | None = None) -> str:
    return render_file(
        "run.html",
        **await _overview(api, report),
        comparison=comparison,
        matrix=await matrix.for_file(api, report),
        filters={},
        first_column=0,
        columns=matrix.FILE_RULES,
        table_rows=_MOST_ROWS,
    )


async def plan_page(visit: Visit) -> web.Response:
    api, report = visit.api, await visit.report()
    plan, run, evaluations, changes = await asyncio.gather(
        api.planner.GetPlan(GetPlanRequest(plan_id=report.evaluation.plan_id)),
        api.executor.GetRun(GetRunRequest(run_id=report.run.id, history=True)),
        api.judge.ListEvaluations(ListEvaluationsRequest(run_id=report.run.id, page_size=_EVALUATIONS)),
        changes_of(api, report, _CHANGES),
    )
    return visit.page(
        "plan.html",
        report=report,
        plan=plan,
        suite_text="\n".join(item_lines(CatalogItem(suite=plan.content.suite))),
        history=run.history,
        evaluations=evaluations.evaluations,
        changes=changes,
    )


async def cancel(visit: Visit) -> web.Response:
    run = await visit.api.executor.GetRun(GetRunRequest(run_id=visit["run"]))
    await visit.api.executor.CancelRun(CancelRunRequest(request_id=uuid4().hex, run_id=run.id))
    return redirect(f"/runs/{run.id}")
