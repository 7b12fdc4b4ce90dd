"""`runs` and `attempts`."""

from collections.abc import AsyncIterator, Sequence

from rich.text import Text

from evalfacts import limits
from evalfacts.cli import terminal
from evalfacts.cli.documents import attempt_document, run_document
from evalfacts.cli.layout import clip, columns, line, pad
from evalfacts.cli.options import Format
from evalfacts.cli.words import SHORT_ID_CHARS, coloured, local_time, outcome_word, short, state_word
from evalfacts.client.api import Api, pages
from evalfacts.local.session import connect
from evalfacts.settings import Settings
from evalfacts.v1.aggregator_pb2 import GetReportRequest, ListAttemptResultsRequest
from evalfacts.v1.executor_pb2 import (
    OUTCOME_PRODUCT,
    RUN_STATE_RUNNING,
    Attempt,
    ListAttemptsRequest,
    ListRunsRequest,
    Run,
)
from evalfacts.v1.results_pb2 import AttemptResult

JudgedAttempt = tuple[Attempt, AttemptResult | None]


async def runs(suite: str, limit: int, output: Format) -> None:
    found: list[Run] = []
    async with connect(Settings.from_environment(), work=False) as session:
        request = ListRunsRequest(suite=suite, page_size=min(limit, limits.PAGE_ITEMS))
        async for page in pages(session.api.executor.ListRuns, request):
            found += page.runs
            if limit and len(found) >= limit:
                break
    shown = found[: limit or None]
    if output is Format.JSON:
        terminal.print_json(list(map(run_document, shown)))
    elif shown:
        terminal.print_lines(run_lines(shown, terminal.width()))
    else:
        terminal.say("No runs yet. Try: evalfacts demo")
    if page.next_page_token or len(found) > len(shown):
        terminal.say("There are older runs; --limit 0 lists them all.")


def run_lines(runs: Sequence[Run], width: int) -> list[Text]:
    rows = [[Text(name, "dim") for name in ("RUN", "STARTED", "SUITE", "ATTEMPTS", "STATE")]]
    for run in runs:
        cause = "no workers" if run.state == RUN_STATE_RUNNING and not run.attended else run.cause
        rows.append(
            [
                Text(run.id),
                Text(local_time(run.create_time, "%b %d %H:%M")),
                line(run.suite, cells=width // 4),
                Text(f"{run.attempts.product:,}/{run.planned:,}"),
                Text.assemble(
                    state_word(run.state), (f", {cause.replace('_', ' ')}" * bool(cause), "yellow")
                ),
            ]
        )
    return [clip(row, width) for row in columns(rows, right={3})]


async def attempts(run_id: str, evaluation_id: str, output: Format) -> None:
    async with connect(Settings.from_environment(), work=False) as session:
        table = AttemptTable(terminal.width())
        async for page in _judged_attempts(session.api, run_id, evaluation_id):
            if output is Format.JSON:
                terminal.print_json(*(attempt_document(attempt, result) for attempt, result in page))
            else:
                terminal.print_lines(table.lines(page))


async def _judged_attempts(api: Api, run_id: str, evaluation_id: str) -> AsyncIterator[list[JudgedAttempt]]:
    # Pins `latest` and the current evaluation, which could change between two pages.
    report = await api.aggregator.GetReport(GetReportRequest(run_id=run_id, evaluation_id=evaluation_id))
    run_id, evaluation_id = report.run.id, report.evaluation.id
    async for page in pages(api.executor.ListAttempts, ListAttemptsRequest(run_id=run_id, latest_only=True)):
        if ids := [attempt.id for attempt in page.attempts]:
            request = ListAttemptResultsRequest(run_id=run_id, evaluation_id=evaluation_id, attempt_ids=ids)
            results = {
                result.attempt_id: result
                async for found in pages(api.aggregator.ListAttemptResults, request)
                for result in found.attempts
            }
            yield [(attempt, results.get(attempt.id)) for attempt in page.attempts]


class AttemptTable:
    """Lays out a page at a time. The first page sets the columns, and gets the heading."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._cells: list[int] = []

    def lines(self, page: Sequence[JudgedAttempt]) -> list[Text]:
        rows = [self._row(attempt, result) for attempt, result in page]
        if not self._cells:
            rows.insert(0, [Text(name, "dim") for name in ("ATTEMPT", "CASE", "RESULT", "SCORE", "ANSWER")])
            # Later pages may have longer ids and outcomes than this one.
            case_cells = min(max(row[1].cell_len for row in rows) + 2, self._width // 4)
            self._cells = [SHORT_ID_CHARS, case_cells, len("infrastructure"), len("SCORE")]
        return [self._line(row) for row in rows]

    def _line(self, row: Sequence[Text]) -> Text:
        fixed = [pad(clip(cell, cells), cells + 2) for cell, cells in zip(row, self._cells, strict=False)]
        return clip(Text.assemble(*fixed, row[-1]), self._width)

    def _row(self, attempt: Attempt, result: AttemptResult | None) -> list[Text]:
        if result and result.red_flag_types:
            verdict = Text("fail, red line", "bold red")
        elif attempt.outcome != OUTCOME_PRODUCT or (result and not result.counts):
            verdict = Text("late" if attempt.late else outcome_word(attempt.outcome), "dim")
        else:
            verdict = coloured(result.result) if result else Text("not judged", "yellow")
        score = str(result.score.value) if result and result.HasField("score") else ""
        said = line(attempt.reply.answer, cells=self._width) or line(attempt.error or attempt.rule, "dim")
        return [Text(short(attempt.id)), line(attempt.case_id), verdict, Text(score), said]
