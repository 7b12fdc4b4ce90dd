"""`report`: gathers what a report shows, prints it, and gives the exit status."""

import asyncio

from evalfacts import limits
from evalfacts.cli import terminal
from evalfacts.cli.changes_view import ENTRIES_SHOWN
from evalfacts.cli.options import Format
from evalfacts.cli.process import Exit
from evalfacts.cli.report_view import (
    cases_shown,
    explained_criteria,
    report_lines,
    shows_clusters,
)
from evalfacts.client.api import Api
from evalfacts.client.reading import changes_of, whole_report
from evalfacts.client.samples import clusters_of
from evalfacts.client.score_documents import breakdown_document
from evalfacts.client.summary import Summary
from evalfacts.errors import Fault, Refused
from evalfacts.local.session import connect
from evalfacts.rules.reply import clean
from evalfacts.settings import Settings
from evalfacts.v1.aggregator_pb2 import (
    Breakdown,
    GetBreakdownRequest,
    GetReportRequest,
    ListAttemptResultsRequest,
    ListCaseResultsRequest,
    Report,
)
from evalfacts.v1.executor_pb2 import RUN_STATE_PAUSED
from evalfacts.v1.results_pb2 import RESULT_FAIL, RESULT_PASS, RESULT_PENDING

# Enough attempts to name several cases for a red line.
_EXAMPLES = 100


def exit_status(report: Report) -> Exit:
    if report.run.state == RUN_STATE_PAUSED:
        return Exit.FAIL if report.red_line_hits else Exit.NO_VERDICT
    return {RESULT_PASS: Exit.PASS, RESULT_FAIL: Exit.FAIL}.get(report.result, Exit.NO_VERDICT)


async def report(
    run_id: str, evaluation_id: str, output: Format, *, by: str | None = None, full: bool = False
) -> Exit:
    async with connect(Settings.from_environment(), work=False) as session:
        return await print_report(session.api, run_id, evaluation_id, output, by=by, full=full)


async def print_report(
    api: Api,
    run_id: str,
    evaluation_id: str,
    output: Format,
    *,
    leaving: bool = False,
    by: str | None = None,
    full: bool = False,
) -> Exit:
    """`leaving`: this command has been doing the run's work, and is about to stop."""
    report = await api.aggregator.GetReport(GetReportRequest(run_id=run_id, evaluation_id=evaluation_id))
    split = None if by is None else await _breakdown(api, report, by)
    if output is Format.JSON:
        document = await whole_report(api, report)
        if split:
            document["by"] = breakdown_document(split)
        terminal.print_json(document)
    else:
        summary = await _summary(api, report, leaving)
        terminal.print_lines(report_lines(summary, terminal.width(), split=split, full=full))
    return exit_status(report)


async def _summary(api: Api, report: Report, leaving: bool) -> Summary:
    run_id, evaluation_id = report.run.id, report.evaluation.id
    worst = await api.aggregator.ListCaseResults(
        ListCaseResultsRequest(
            run_id=run_id, evaluation_id=evaluation_id, worst_first=True, page_size=cases_shown(report)
        )
    )
    requests = {
        criterion.id: ListAttemptResultsRequest(
            unmet_criterion_id=criterion.id, page_size=_EXAMPLES if criterion.red_flag_type else 1
        )
        for criterion in explained_criteria(report)
    }
    if not requests and report.result == RESULT_PENDING:
        requests[""] = ListAttemptResultsRequest(result=RESULT_PENDING, page_size=1)
    for request in requests.values():
        request.run_id, request.evaluation_id = run_id, evaluation_id
    found = await asyncio.gather(*map(api.aggregator.ListAttemptResults, requests.values()))
    examples = {name: page.attempts for name, page in zip(requests, found, strict=True) if page.attempts}
    changes = await changes_of(api, report, ENTRIES_SHOWN)
    clusters, total = (
        await clusters_of(api, report, samples=0, limit=limits.PAGE_ITEMS)
        if shows_clusters(report)
        else ([], 0)
    )
    return Summary(
        report,
        worst.cases,
        examples,
        leaving,
        changes=changes,
        clusters=clusters,
        cluster_count=total,
    )


async def _breakdown(api: Api, report: Report, field: str) -> Breakdown:
    request = GetBreakdownRequest(
        run_id=report.run.id, evaluation_id=report.evaluation.id, field=clean(field)
    )
    try:
        breakdown: Breakdown = await api.aggregator.GetBreakdown(request)
    except Refused as refusal:
        refusal.faults = [Fault("--by", fault.cause) for fault in refusal.faults]
        raise
    return breakdown
