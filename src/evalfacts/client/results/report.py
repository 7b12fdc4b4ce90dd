"""A run's report, and the parts of it that take more calls."""

from collections.abc import Awaitable, Callable

from evalfacts.client.api import Api, pages
from evalfacts.client.documents import Document, changes_document, report_document
from evalfacts.client.documents.scores import scoring_document
from evalfacts.client.results import about
from evalfacts.client.results.clusters import clusters_of
from evalfacts.errors import Refused
from evalfacts.v1.aggregator_pb2 import GetReportRequest, ListCaseResultsRequest, Report
from evalfacts.v1.changes_pb2 import Changes, GetChangesRequest
from evalfacts.v1.judge_pb2 import Evaluation, ListEvaluationsRequest
from evalfacts.v1.results_pb2 import CaseResult


async def report_of(api: Api, run_id: str, evaluation_id: str = "") -> Report:
    return await api.aggregator.GetReport(GetReportRequest(run_id=run_id, evaluation_id=evaluation_id))


async def caught_up(get_report: Callable[[], Awaitable[Report]]) -> Report:
    """With every fact in it. Each call reads for some seconds, so one that gets no further never will."""
    behind = None
    while not (report := await get_report()).caught_up:
        if report == behind:
            advice = f"See what stands with: evalfacts report {report.run.id}"
            message = f"A service is down, so the report is behind. {advice}"
            raise Refused(message, reason="REPORT_BEHIND", code="UNAVAILABLE")
        behind = report
    return report


async def evaluations_of(api: Api, run_id: str) -> list[Evaluation]:
    """Oldest first."""
    request = ListEvaluationsRequest(run_id=run_id)
    return [e async for page in pages(api.judge.ListEvaluations, request) for e in page.evaluations][::-1]


async def all_cases(api: Api, report: Report) -> list[CaseResult]:
    request = ListCaseResultsRequest(**about(report))
    return [case async for page in pages(api.aggregator.ListCaseResults, request) for case in page.cases]


async def whole_report(api: Api, report: Report) -> Document:
    cases = await all_cases(api, report)
    clusters, _ = await clusters_of(api, report, samples=3)
    document = report_document(report, cases) | scoring_document(report, clusters)
    if changes := await changes_of(api, report):
        document["changes"] = changes_document(report, changes)
    return document


async def changes_of(api: Api, report: Report, limit: int = 0) -> Changes | None:
    """What a rejudge changed. A report that is behind cannot say."""
    if report.evaluation.number == 1 or not report.caught_up:
        return None
    return await api.aggregator.GetChanges(GetChangesRequest(**about(report), limit=limit))
