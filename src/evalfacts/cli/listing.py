"""`runs` and `attempts`."""

import asyncio
from collections.abc import Sequence

from rich.text import Text

from evalfacts.cli import terminal
from evalfacts.cli.auditing import epitaph
from evalfacts.cli.commands.options import Format, TableFormat
from evalfacts.cli.formats.sheets import ATTEMPT_COLUMNS, attempt_row, csv_bytes
from evalfacts.cli.terminal.colours import coloured
from evalfacts.cli.terminal.layout import clip, columns, headings, line, pad
from evalfacts.client.api import up_to
from evalfacts.client.documents import attempt_document, verdict_document
from evalfacts.client.results.attempts import judged_attempts
from evalfacts.client.results.report import report_of
from evalfacts.client.results.summary import has_workers
from evalfacts.client.words import SHORT_ID_CHARS, local_time, outcome_word, short
from evalfacts.local.session import connect
from evalfacts.rules.pages import batched
from evalfacts.v1.aggregator_pb2 import Report
from evalfacts.v1.audit_pb2 import ListTombstonesRequest
from evalfacts.v1.executor_pb2 import OUTCOME_PRODUCT, RUN_STATE_PAUSED, Attempt, ListRunsRequest
from evalfacts.v1.results_pb2 import AttemptResult

_REPORTS_AT_ONCE = 4
_TOMBSTONES = 5


async def runs(suite: str, limit: int, output: Format) -> None:
    async with connect(work=False) as session:
        found, more = await up_to(limit, "runs", session.api.executor.ListRuns, ListRunsRequest(suite=suite))
        reports: list[Report] = []
        for some in batched(found.runs, _REPORTS_AT_ONCE):
            reports += await asyncio.gather(*(report_of(session.api, run.id) for run in some))
        purged = await session.api.executor.ListTombstones(
            ListTombstonesRequest(suite=suite, page_size=_TOMBSTONES if limit else 0)
        )
    if output is Format.JSON:
        terminal.print_json(list(map(verdict_document, reports)))
    elif reports:
        terminal.print_lines(run_lines(reports, terminal.width()))
    elif not purged.tombstones:
        terminal.say(f"No runs of {suite}." if suite else "No runs yet. Try: evalfacts demo")
    for tombstone in purged.tombstones:
        terminal.say(line(epitaph(tombstone), "dim"))
    if more or purged.next_page_token:
        terminal.say("There are older runs; --limit 0 lists them all.")


def run_lines(reports: Sequence[Report], width: int) -> list[Text]:
    def rows(suite_cells: int) -> list[Text]:
        heading = headings("RUN", "STARTED", "SUITE", "PASSED", "RESULT")
        return columns([heading, *(_run_row(report, suite_cells) for report in reports)], right={3})

    others = max(row.cell_len for row in rows(1)) - len("SUITE")
    return [clip(row, width) for row in rows(max(12, width - others))]


def _run_row(report: Report, suite_cells: int) -> list[Text]:
    run = report.run
    standing = run.cause.replace("_", " ")
    if run.state == RUN_STATE_PAUSED:
        standing = "paused"
    elif not report.settled:
        standing = "running" if has_workers(report) else "no workers"
    return [
        Text(run.id),
        Text(local_time(run.create_time, "%b %d %H:%M")),
        line(run.suite, cells=suite_cells),
        Text(f"{report.passed:,}/{report.planned:,}"),
        Text.assemble(coloured(report.result), (f", {standing}" * bool(standing), "dim")),
    ]


async def attempts(run_id: str, evaluation_id: str, output: TableFormat) -> None:
    width = terminal.width()
    heading = [headings("ATTEMPT", "CASE", "RESULT", "SCORE", "ANSWER")]
    names = csv_bytes([ATTEMPT_COLUMNS])
    async with connect(work=False) as session:
        report = await report_of(session.api, run_id, evaluation_id)
        async for page in judged_attempts(session.api, report):
            if output is TableFormat.JSON:
                terminal.print_json(*(attempt_document(attempt, result) for attempt, result in page))
            elif output is TableFormat.CSV:
                cells = (attempt_row(attempt_document(*judged)) for judged in page)
                terminal.print_bytes(names + csv_bytes(cells, first=False))
                names = b""
            else:
                rows = [*heading, *(_attempt_row(attempt, result) for attempt, result in page)]
                terminal.print_lines(_attempt_line(row, width) for row in rows)
                heading = []
    if output is TableFormat.CSV:  # A run with no attempts still has the heading.
        terminal.print_bytes(names)


def _attempt_line(row: Sequence[Text], width: int) -> Text:
    """The columns are fixed, since later pages are not known when the first is printed."""
    widths = (SHORT_ID_CHARS, width // 4, len("infrastructure"), len("SCORE"))
    fixed = [pad(clip(cell, cells), cells + 2) for cell, cells in zip(row[:-1], widths, strict=True)]
    return clip(Text.assemble(*fixed, row[-1]), width)


def _attempt_row(attempt: Attempt, result: AttemptResult | None) -> list[Text]:
    if result and result.red_flag_types:
        verdict = Text("fail, red line", "bold red")
    elif attempt.outcome != OUTCOME_PRODUCT or (result and not result.counts):
        verdict = Text("late" if attempt.late else outcome_word(attempt.outcome), "dim")
    else:
        verdict = coloured(result.result) if result else Text("not judged", "yellow")
    score = str(result.score.value) if result and result.HasField("score") else ""
    said = line(attempt.reply.answer, cells=100) or line(attempt.error_code or attempt.rule, "dim")
    return [Text(short(attempt.id)), line(attempt.case_id), verdict, Text(score), said]
