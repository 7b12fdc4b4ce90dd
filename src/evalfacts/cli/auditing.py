"""`export`, `verify` and `purge`."""

import os
import re
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

from rich.text import Text

from evalfacts.cli import terminal
from evalfacts.cli.commands.options import Format
from evalfacts.cli.process import Exit
from evalfacts.cli.terminal.colours import badge
from evalfacts.cli.terminal.layout import line
from evalfacts.client.api import Api
from evalfacts.client.documents import fields
from evalfacts.client.words import count, local_time, result_word
from evalfacts.errors import Refused, invalid
from evalfacts.local.session import connect
from evalfacts.v1.audit_pb2 import BundleSummary, ExportRunRequest, PurgeRunRequest, Tombstone

_INCOMPLETE = "The run was not sealed and judged to the end, so a later export may differ."


async def export(run_id: str, path: Path, output: Format) -> None:
    with _whole_or_not_at_all(path) as file:
        async with connect(work=False) as session:
            summary = await session.api.retry(lambda: _download(session.api, run_id, file))
        if not summary.digest:
            raise Refused(
                "The export broke off. Nothing was written.", reason="EXPORT_CUT", code="UNAVAILABLE"
            )
    text = f"Wrote run {summary.run_id} to {path}: {_contents(summary)}.\nDigest: {summary.digest}"
    terminal.print_result(
        output, {**_summary_document(summary), "path": os.fsencode(path).decode(errors="replace")}, text
    )
    if not summary.complete:
        terminal.say(_INCOMPLETE)


async def _download(api: Api, run_id: str, file: IO[bytes]) -> BundleSummary:
    file.seek(0)
    file.truncate()
    summary = BundleSummary()
    async for part in api.aggregator.ExportRun(ExportRunRequest(run_id=run_id)):
        file.write(part.data)
        summary = part.summary
    return summary


@contextmanager
def _whole_or_not_at_all(path: Path) -> Iterator[IO[bytes]]:
    """Only its owner can read the file, since it holds people's words."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise invalid("--output", f"{path} is not a regular file")
    try:
        with tempfile.TemporaryDirectory(prefix=".evalfacts-", dir=target.parent) as folder:
            with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            Path(file.name).replace(target)
    except OSError as error:
        raise Refused(f"Cannot write {path}: {error.strerror or error}", reason="CANNOT_WRITE") from None


async def verify(path: Path, digest: str | None, output: Format) -> Exit:
    from evalfacts_aggregator.audit import mismatches, verifying

    if digest is not None and not re.fullmatch("[0-9a-fA-F]{64}", digest):
        raise invalid("--digest", "a digest is 64 hex digits")
    # The loop's handler would wait for an `await`, and the check has none.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    found = verifying.verify(path, (digest or "").lower())
    summary, verified = found.summary, not found.mismatches
    if output is Format.JSON:
        terminal.print_json(
            {
                "verified": verified,
                **_summary_document(summary),
                "result": result_word(found.result) if verified else None,
                "mismatches": [fault._asdict() for fault in found.mismatches],
            }
        )
        return Exit.PASS if verified else Exit.FAIL
    head = badge("verified", "green") if verified else badge("mismatch", "red")
    lines = [Text.assemble(head, " run ", line(summary.run_id, cells=64))]
    if verified:
        lines[0].append(f": {_contents(summary)}. Its verdict is {result_word(found.result)}.")
    lines += [Text.assemble("  ", line(f"{place}: {cause}", cells=1000)) for place, cause in found.mismatches]
    if len(found.mismatches) == mismatches.MOST:
        lines.append(Text("  The check stopped here; there may be more."))
    terminal.print_lines([*lines, Text(f"Digest: {summary.digest}")])
    if verified and not summary.complete:
        terminal.say(_INCOMPLETE)
    if verified and not digest:
        terminal.say("The bundle agrees with itself. To know that it is the one exported, give --digest.")
    return Exit.PASS if verified else Exit.FAIL


def _contents(summary: BundleSummary) -> str:
    return f"{count(summary.attempts, 'attempt')} and {count(summary.evaluations, 'evaluation')}"


def _summary_document(summary: BundleSummary) -> dict[str, Any]:
    return {field.name: getattr(summary, field.name) for field in summary.DESCRIPTOR.fields}


async def purge(run_id: str, reason: str, output: Format) -> None:
    async with connect(work=False) as session:
        request = PurgeRunRequest(request_id=uuid4().hex, run_id=run_id, reason=reason)
        tombstone = await session.api.executor.PurgeRun(request)
    document = fields(tombstone, "run_id suite actor reason digest")
    document["create_time"] = tombstone.create_time.ToJsonString()
    terminal.print_result(output, document, f"{epitaph(tombstone)}\nDigest: {tombstone.digest}")


def epitaph(tombstone: Tombstone) -> str:
    when = local_time(tombstone.create_time, "%Y-%m-%d %H:%M")
    unfinished = "" if tombstone.finished else " (unfinished: purge it again)"
    return f"Run {tombstone.run_id} was purged by {tombstone.actor} on {when}{unfinished}: {tombstone.reason}"
