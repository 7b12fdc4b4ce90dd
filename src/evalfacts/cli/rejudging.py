"""`rejudge` and `evaluations`."""

from collections.abc import Sequence
from pathlib import Path

from rich.text import Text

from evalfacts.actions.rejudging import plan_rejudge, start_rejudge
from evalfacts.cli import terminal
from evalfacts.cli.commands.options import Format
from evalfacts.cli.formats.output import Output
from evalfacts.cli.process import Exit
from evalfacts.cli.running import finish
from evalfacts.cli.terminal.colours import coloured
from evalfacts.cli.terminal.layout import columns, headings, line
from evalfacts.cli.terminal.signals import stop_request
from evalfacts.client.documents import evaluation_document
from evalfacts.client.results.report import evaluations_of, report_of
from evalfacts.client.suites import SuiteFile
from evalfacts.client.words import local_time
from evalfacts.local.session import connect
from evalfacts.v1.aggregator_pb2 import Report
from evalfacts.v1.executor_pb2 import GetRunRequest


async def rejudge(run_id: str, suite: Path | None, sets: Sequence[str], afresh: bool, output: Output) -> Exit:
    suite_file = SuiteFile.read(suite, sets) if suite else None
    async with connect(work=True) as session:
        run, plan = await plan_rejudge(session.api, run_id, suite_file, sets)
        stop = stop_request()
        await start_rejudge(session, run, plan, afresh, terminal.say)
        return await finish(session, run, stop, output)


async def evaluations(run_id: str, output: Format) -> None:
    async with connect(work=False) as session:
        api = session.api
        run = await api.executor.GetRun(GetRunRequest(run_id=run_id))
        reports = [
            await report_of(api, run.id, each.id) for each in reversed(await evaluations_of(api, run.id))
        ]
    if output is Format.JSON:
        terminal.print_json(list(map(evaluation_document, reports)))
    else:
        heading = headings("NO", "STARTED", "BY", "CALLS", "SAVED", "PASSED", "RESULT")
        terminal.print_lines(columns([heading, *map(_row, reports)], right={0, 3, 4, 5}))


def _row(report: Report) -> list[Text]:
    evaluation = report.evaluation
    notes = {
        "current": not evaluation.superseded,
        "unfinished": evaluation.attempts_done < report.run.last_sequence,
    }
    return [
        Text(str(evaluation.number)),
        Text(local_time(evaluation.create_time, "%b %d %H:%M")),
        line(evaluation.actor, cells=20),
        Text(f"{evaluation.calls_made:,}"),
        Text(f"{evaluation.calls_saved:,}"),
        Text(f"{report.passed:,}/{report.planned:,}"),
        Text.assemble(
            coloured(report.result), *((f", {note}", "dim") for note, holds in notes.items() if holds)
        ),
    ]
