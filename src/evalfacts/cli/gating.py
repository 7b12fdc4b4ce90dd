"""`run --baseline`: a run whose exit status says whether it is worse than another."""

import shlex
from collections.abc import Mapping

from rich.text import Text

from evalfacts.actions import comparing
from evalfacts.actions.running import start_run
from evalfacts.cli import terminal
from evalfacts.cli.comparing import CASES_DIAGNOSED
from evalfacts.cli.comparison_view import comparison_lines, gate_line
from evalfacts.cli.options import Format
from evalfacts.cli.planning import Selection
from evalfacts.cli.process import Exit
from evalfacts.cli.reporting import print_report
from evalfacts.cli.running import follow
from evalfacts.cli.signals import stop_request
from evalfacts.client.comparison_document import comparison_document
from evalfacts.client.reading import whole_report
from evalfacts.local.session import connect
from evalfacts.settings import Settings
from evalfacts.v1.aggregator_pb2 import GetReportRequest
from evalfacts.v1.results_pb2 import RESULT_FAIL, RESULT_PASS


async def run_against(
    baseline_name: str, selection: Selection, labels: Mapping[str, str], replace_unknown: bool, output: Format
) -> Exit:
    # The baseline is found first, so that a wrong name costs no calls.
    suite_file, baseline = selection.read(), comparing.named(baseline_name)
    async with connect(Settings.from_environment(), work=True) as session:
        api = session.api
        baseline = await comparing.pinned(api, baseline)
        plan = await selection.freeze(suite_file, api)
        stop = stop_request()
        run = await start_run(session, plan, labels, replace_unknown, terminal.say)
        await follow(session, run, stop, output)
        comparison = await comparing.compare(api, baseline, comparing.Stored(run.id), CASES_DIAGNOSED[output])
        if output is Format.JSON:
            document = await whole_report(
                api, await api.aggregator.GetReport(GetReportRequest(run_id=run.id))
            )
            terminal.print_json({**document, "comparison": comparison_document(comparison)})
        else:
            await print_report(api, run.id, "", output, leaving=stop.is_set())
            lines = comparison_lines(comparison, terminal.width(), shlex.quote(str(selection.path)))
            terminal.print_lines([Text(), *lines, gate_line(comparison)])
    return {RESULT_PASS: Exit.PASS, RESULT_FAIL: Exit.FAIL}.get(comparison.gate, Exit.NO_VERDICT)
