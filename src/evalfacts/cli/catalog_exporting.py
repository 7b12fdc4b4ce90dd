"""`catalog export`."""

import shlex
from pathlib import Path

from evalfacts.actions.identity import session_as
from evalfacts.cli import terminal
from evalfacts.cli.catalog_reading import suite_revision
from evalfacts.cli.commands.catalog import Subject
from evalfacts.cli.commands.options import Format
from evalfacts.client.api import Api, up_to
from evalfacts.client.suites import SuiteFile
from evalfacts.client.suites.writer import write_suite
from evalfacts.client.words import count
from evalfacts.errors import Refused, invalid
from evalfacts.rules.rubric import declare
from evalfacts.v1 import planner_pb2 as pb


async def export(subject: Subject, number: int | None, path: Path, output: Format) -> None:
    async with session_as() as session:
        revision = await suite_revision(session.api, subject, number)
        files = list(map(str, await write_suite(session.api, revision.item, path)))
    text = f"Wrote revision {revision.number} of {subject.suite} to {', '.join(map(shlex.quote, files))}"
    terminal.print_result(
        output, {"revision_id": revision.id, "number": revision.number, "files": files}, text
    )


async def export_published(subject: Subject, settings: Path, path: Path, output: Format) -> None:
    """Writes what `catalog run` would run, as a suite that can have a formal verdict."""
    suite = SuiteFile.read(settings).suite
    if not suite.agent.WhichOneof("kind") or suite.agent.HasField("recorded"):
        raise invalid(f"{settings}: agent", "published cases need a live agent to answer them")
    async with session_as() as session:
        cases = [each.case for each in await _published(session.api, subject, pb.ITEM_KIND_CASE)]
        if not cases:
            publish = f"evalfacts catalog publish {shlex.quote(subject.suite)} --all"
            message = f"No case is published in {subject.suite!r}. If it has drafts: {publish}"
            raise Refused(message, reason="NO_CASES", code="FAILED_PRECONDITION")
        criteria = await _published(session.api, subject, pb.ITEM_KIND_CRITERION)
        suite.name = subject.suite
        suite.ClearField("criteria")
        suite.criteria.extend(each.criterion for each in criteria)
        declare(suite, suite)
        for case in cases:
            declare(suite, case)
        files = list(map(str, await write_suite(session.api, pb.CatalogItem(suite=suite), path, cases)))
    text = (
        f"Wrote {count(len(cases), 'published case')} to {', '.join(map(shlex.quote, files))}. To run them:"
    )
    document = {"revision_id": None, "number": None, "files": files}
    terminal.print_result(output, document, f"{text}\n  evalfacts run {shlex.quote(str(path))}")


async def _published(api: Api, subject: Subject, kind: pb.ItemKind.ValueType) -> list[pb.CatalogItem]:
    request = pb.ListRevisionsRequest(key=pb.ItemKey(suite=subject.suite, kind=kind))
    found, _ = await up_to(0, "revisions", api.planner.ListRevisions, request)
    return [each.item for each in found.revisions if not each.HasField("retirement")]
