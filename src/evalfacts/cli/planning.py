"""`plan`: from a suite file to a frozen plan."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from evalfacts.cli import terminal
from evalfacts.cli.commands.options import Format
from evalfacts.cli.views.plan import plan_lines
from evalfacts.client.api import Api
from evalfacts.client.documents import plan_document
from evalfacts.client.suites import SuiteFile
from evalfacts.local.session import connect
from evalfacts.v1.planner_pb2 import Plan


@dataclass(frozen=True)
class Selection:
    """A suite file, and what the command line changes in it."""

    path: Path
    sets: Sequence[str] = ()
    n: int | None = None
    k: int | None = None
    case_ids: Sequence[str] = ()
    tags: Sequence[str] = ()

    def read(self) -> SuiteFile:
        """Call this before connecting, so that a typo fails at once."""
        return SuiteFile.read(self.path, self.sets)

    async def freeze(self, suite_file: SuiteFile, api: Api) -> Plan:
        return await suite_file.plan(api, n=self.n, k=self.k, case_ids=self.case_ids, tags=self.tags)


async def plan(selection: Selection, output: Format) -> None:
    suite_file = selection.read()
    async with connect(work=False) as session:
        frozen = await selection.freeze(suite_file, session.api)
    if output is Format.JSON:
        terminal.print_json(plan_document(frozen))
    else:
        terminal.print_lines(plan_lines(frozen, terminal.width()))
