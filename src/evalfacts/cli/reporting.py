"""`report`: gathers what a report shows, prints it, and gives the exit status."""

import asyncio

from evalfacts import limits
from evalfacts.cli import terminal
from evalfacts.cli.commands.options import ReportFormat
from evalfacts.cli.formats.output import Output, write
from evalfacts.cli.formats.report import Against, Formats
from evalfacts.cli.process import Exit
from evalfacts.cli.views.changes import ENTRIES_SHOWN
from evalfacts.cli.views.report import cases_shown, explained_criteria, shows_clusters, shows_matrix
from evalfacts.client.api import Api
from evalfacts.client.results import about
from evalfacts.client.results.clusters import clusters_of
from evalfacts.client.results.matrices import matrix_rows
from evalfacts.client.results.report import changes_of, report_of
from evalfacts.client.results.summary import Summary
from evalfacts.errors import Fault, Refused
from evalfacts.local.session import connect
from evalfacts.rules.text import clean
from evalfacts.v1.aggregator_pb2 import (
    Breakdown,
    GetBreakdownRequest,
    ListAttemptResultsRequest,
    ListCaseResultsRequest,
    Report,
)
from evalfacts.v1.results_pb2 import RESULT_FAIL, RESULT_PASS, RESULT_PENDING, Result

# Enough attempts to name several cases for a red line.
_EXAMPLES = 100


def exit_status(result: Result.ValueType) -> Exit:
    return {RESULT_PASS: Exit.PASS, RESULT_FAIL: Exit.FAIL}.get(result, Exit.NO_VERDICT)


async def report(
    run_id: str, evaluation_id: str, output: Output, *, by: str | None = None, full: bool = False
) -> Exit:
    async with connect(work=False) as session:
        return await print_report(session.api, run_id, evaluation_id, output, by=by, full=full)


async def print_report(
    api: Api,
    run_id: str,
    evaluation_id: str,
    output: Output,
    *,
    leaving: bool = False,
    by: str | None = None,
    full: bool = False,
    against: Against | None = None,
) -> Exit:
    """`leaving`: this command has been doing the run's work, and is about to stop."""
    report = await report_of(api, run_id, evaluation_id)
    if against:  # The baseline decides in its place.
        report.ClearField("gate")
    formats = Formats(api, report, None if by is None else await _breakdown(api, report, by), against)

    async def markdown() -> bytes:
        return await formats.markdown(await _summary(api, report, leaving))

    async def html() -> bytes:
        from evalfacts.web.run import report_html  # slow to import

        comparison = against.shown_in(ReportFormat.HTML) if against else None
        return (await report_html(api, report, comparison)).encode()

    makers = {
        "json": formats.json,
        "junit": formats.junit,
        "csv": formats.csv,
        "markdown": markdown,
        "html": html,
    }
    made = {each: await makers[each]() for each in output.formats - {ReportFormat.TEXT}}
    # The files come first, since nobody may be reading standard output.
    for format_, path in output.files:
        write(path, made[format_])
    if output.printed is ReportFormat.TEXT:
        terminal.print_lines(formats.text(await _summary(api, report, leaving), full=full))
    else:
        terminal.print_bytes(made[output.printed])
    return exit_status(formats.outcome[0])


async def _summary(api: Api, report: Report, leaving: bool) -> Summary:
    worst = await api.aggregator.ListCaseResults(
        ListCaseResultsRequest(**about(report), worst_first=True, page_size=cases_shown(report))
    )
    requests = {
        criterion.id: ListAttemptResultsRequest(
            **about(report),
            unmet_criterion_id=criterion.id,
            page_size=_EXAMPLES if criterion.red_flag_type else 1,
        )
        for criterion in explained_criteria(report)
    }
    if not requests and report.result == RESULT_PENDING:
        requests[""] = ListAttemptResultsRequest(**about(report), result=RESULT_PENDING, page_size=1)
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
        rows=await matrix_rows(api, report, cases_shown(report)) if shows_matrix(report) else (),
    )


async def _breakdown(api: Api, report: Report, field: str) -> Breakdown:
    request = GetBreakdownRequest(**about(report), field=clean(field))
    try:
        breakdown: Breakdown = await api.aggregator.GetBreakdown(request)
    except Refused as refusal:
        refusal.faults = [Fault("--by", fault.cause) for fault in refusal.faults]
        raise
    return breakdown
