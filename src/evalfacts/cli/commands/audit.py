"""Declares the commands for audits."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evalfacts.cli.commands.options import (
    Format,
    FormatOption,
    RunArgument,
)
from evalfacts.cli.process import execute


def export(
    run: RunArgument,
    path: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The zip to write.")],
    output: FormatOption = Format.TEXT,
) -> None:
    """Write every fact of a run to an audit bundle, and print its digest.

    A run that is paused, or still being judged, is exported as it stands. The file is readable only by you,
    and replaces an old one only when it is whole. This and `verify` sort on disk, under TMPDIR.
    """
    from evalfacts.cli import auditing

    execute(auditing.export(run, path, output))


def verify(
    path: Annotated[Path, Argument(metavar="FILE", help="A bundle that `export` wrote.")],
    digest: Annotated[str | None, Option(metavar="HEX", help="The digest that it must have.")] = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Check a bundle offline, and recompute its verdicts. Exits 1 on a mismatch."""
    from evalfacts.cli import auditing

    execute(auditing.verify(path, digest, output))


def purge(
    run: RunArgument,
    reason: Annotated[str, Option(metavar="TEXT", help="Why. It is kept for good.")],
    output: FormatOption = Format.TEXT,
) -> None:
    """Erase a whole sealed run for good, leaving a tombstone."""
    from evalfacts.cli import auditing

    execute(auditing.purge(run, reason, output))
