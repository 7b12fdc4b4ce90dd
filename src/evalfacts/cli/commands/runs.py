"""Declares the commands that set a run moving."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evalfacts.cli.commands.options import (
    CaseOption,
    Format,
    FormatOption,
    KOption,
    LabelOption,
    NOption,
    ReplaceUnknownOption,
    ReportFilesOption,
    ReportFormat,
    ReportFormatOption,
    RunArgument,
    SetOption,
    SuiteArgument,
    TagOption,
    parse_labels,
)
from evalfacts.cli.formats.output import Output
from evalfacts.cli.process import execute, head_start


def init(
    path: Annotated[Path, Argument(metavar="FILE", help="Where to write it.")] = Path("suite.yaml"),
    output: FormatOption = Format.TEXT,
) -> None:
    """Write a starter suite.

    It never overwrites a file.
    """
    from evalfacts.cli import starter

    execute(starter.init(path, output))


def demo(output: FormatOption = Format.TEXT) -> None:
    """Run the bundled example, with no key or network."""
    from evalfacts.cli import demonstrating

    execute(demonstrating.demo(output))


def plan(
    suite: SuiteArgument,
    n: NOption = None,
    k: KOption = None,
    case: CaseOption = None,
    tag: TagOption = None,
    sets: SetOption = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Check a suite and count its calls, without making them."""
    from evalfacts.cli import planning

    execute(planning.plan(planning.Selection(suite, sets or (), n, k, case or (), tag or ()), output))


def run(
    suite: SuiteArgument,
    n: NOption = None,
    k: KOption = None,
    case: CaseOption = None,
    tag: TagOption = None,
    sets: SetOption = None,
    label: LabelOption = None,
    replace_unknown: ReplaceUnknownOption = False,
    baseline: Annotated[
        str | None, Option(metavar="RUN", help="Compare with this run or exported bundle, and exit by that.")
    ] = None,
    printed: ReportFormatOption = ReportFormat.TEXT,
    files: ReportFilesOption = None,
) -> None:
    """Run a suite and report the verdict.

    Exits 0 on a pass, 1 on a fail, 2 if it could not be done, and 3 with no verdict.
    With --baseline: 1 on a regression or a red-line hit, 3 if it is confounded or undecided, and else 0.
    Ctrl-C lets open calls finish and pauses the run.
    """
    output, labels = Output.of(printed, files), parse_labels(label)
    if suite.is_file():
        head_start()
    from evalfacts.cli import planning, running

    selection = planning.Selection(suite, sets or (), n, k, case or (), tag or ())
    if baseline is not None:
        from evalfacts.cli import gating

        execute(gating.run_against(baseline, selection, labels, replace_unknown, output))
    execute(running.run(selection, labels, replace_unknown, output))


def resume(
    run: RunArgument,
    replace_unknown: ReplaceUnknownOption = False,
    printed: ReportFormatOption = ReportFormat.TEXT,
    files: ReportFilesOption = None,
) -> None:
    """Continue a run that was paused or lost its workers."""
    from evalfacts.cli import running

    output = Output.of(printed, files)
    execute(running.resume(run, replace_unknown, output))


def cancel(run: RunArgument, output: FormatOption = Format.TEXT) -> None:
    """Stop a run for good, and report what it has."""
    from evalfacts.cli import running

    execute(running.cancel(run, Output.of(output)))


def rerun(
    run: RunArgument,
    label: LabelOption = None,
    replace_unknown: ReplaceUnknownOption = False,
    printed: ReportFormatOption = ReportFormat.TEXT,
    files: ReportFilesOption = None,
) -> None:
    """Run the same plan again, with new attempts.

    It first checks that the agent, the judge and any Python checks can be used. Labels are not copied.
    """
    from evalfacts.cli import running

    output = Output.of(printed, files)
    execute(running.rerun(run, parse_labels(label), replace_unknown, output))
