"""Declares the commands that read results."""

from typing import Annotated

import typer
from typer import Argument, Option

from evalfacts.cli.commands.options import (
    Actor,
    ClusterOption,
    ComparisonFormat,
    EvaluationOption,
    Format,
    FormatOption,
    ReportFilesOption,
    ReportFormat,
    ReportFormatOption,
    RunArgument,
    SamplesOption,
    TableFormat,
)
from evalfacts.cli.formats.output import Output
from evalfacts.cli.process import execute
from evalfacts.limits import HISTORY_RUNS


def runs(
    suite: Annotated[str, Option(metavar="NAME", help="Only this suite's runs.", show_default=False)] = "",
    limit: Annotated[int, Option(metavar="COUNT", min=0, help="At most this many; 0 for all.")] = 20,
    output: FormatOption = Format.TEXT,
) -> None:
    """List runs, newest first."""
    from evalfacts.cli import listing

    execute(listing.runs(suite, limit, output))


def report(
    run: RunArgument = "latest",
    by: Annotated[
        str | None,
        Option(metavar="FIELD", help="Split it by day, intent, tag, model, a version or a column."),
    ] = None,
    full: Annotated[bool, Option("--full", help="Add scores, and every rule, category and intent.")] = False,
    evaluation: EvaluationOption = "",
    printed: ReportFormatOption = ReportFormat.TEXT,
    files: ReportFilesOption = None,
) -> None:
    """Report a run's verdict. Exits as `run` does."""
    from evalfacts.cli import reporting

    output = Output.of(printed, files)
    execute(reporting.report(run, evaluation, output, by=by, full=full))


def matrix(
    run: Annotated[str | None, Argument(metavar="RUN", help="A run. Default: `latest`.")] = None,
    suite: Annotated[
        str | None, Option(metavar="NAME", help="Show this suite's cases by runs instead.")
    ] = None,
    runs: Annotated[
        int, Option(metavar="COUNT", min=1, max=HISTORY_RUNS, help="With --suite: the newest so many.")
    ] = 10,
    limit: Annotated[
        int | None, Option(metavar="COUNT", min=0, help="Cases; 0 for all. Default: 50, or all in JSON.")
    ] = None,
    evaluation: EvaluationOption = "",
    output: FormatOption = Format.TEXT,
) -> None:
    """Show a run's cases by criteria, or a suite's by runs."""
    if suite is not None and (run or evaluation):
        raise typer.BadParameter("give a run or --suite NAME, not both.")
    from evalfacts.cli.matrix import of_run, of_suite

    if suite is not None:
        execute(of_suite(suite, runs, limit, output))
    execute(of_run(run or "latest", evaluation, limit, output))


def clusters(
    run: RunArgument = "latest",
    cluster: ClusterOption = None,
    samples: SamplesOption = 3,
    limit: Annotated[
        int | None,
        Option(metavar="COUNT", min=0, help="At most this many; 0 for all. Default: 5, or all in JSON."),
    ] = None,
    evaluation: EvaluationOption = "",
    output: FormatOption = Format.TEXT,
) -> None:
    """List a run's problems by intent and rule, red lines first."""
    from evalfacts.cli import clustering

    execute(clustering.clusters(run, evaluation, cluster or (), samples, limit, output))


def promote(
    run: RunArgument,
    cluster: ClusterOption = None,
    samples: SamplesOption = 3,
    to: Annotated[
        str, Option(metavar="SUITE", help="Default: the run's suite with -acceptance.", show_default=False)
    ] = "",
    evaluation: EvaluationOption = "",
    actor: Actor = "",
    output: FormatOption = Format.TEXT,
) -> None:
    """Turn clusters' samples into draft cases that a fix must pass.

    With no --cluster it takes every cluster. Promoting the same samples again adds nothing.
    """
    from evalfacts.cli import clustering

    execute(clustering.promote(run, evaluation, cluster or (), samples, to, actor, output))


def attempts(
    run: RunArgument = "latest",
    evaluation: EvaluationOption = "",
    output: Annotated[TableFormat, Option("--format", help="How to print the list.")] = TableFormat.TEXT,
) -> None:
    """List every attempt of a run.

    Replaced ones are included, and all come in the order in which they ended.
    """
    from evalfacts.cli import listing

    execute(listing.attempts(run, evaluation, output))


def show(
    attempt: Annotated[
        str,
        Argument(
            metavar="ATTEMPT", help="An attempt or trace id, the start of one, or an upstream request id."
        ),
    ],
    output: FormatOption = Format.TEXT,
) -> None:
    """Tell one attempt's story, from the plan to the verdict."""
    from evalfacts.cli import showing

    execute(showing.show(attempt, output))


def compare(
    baseline: Annotated[
        str,
        Argument(metavar="BASELINE", help="A run, an evaluation such as latest-e1, or an exported bundle."),
    ],
    run: Annotated[str, Argument(metavar="RUN", help="The one in question, named likewise.")] = "latest",
    case: Annotated[
        list[str] | None, Option("--case", metavar="ID", help="Diagnose only this case. Repeatable.")
    ] = None,
    limit: Annotated[
        int | None, Option(metavar="COUNT", min=0, help="Diagnose this many changed cases; 0 for all.")
    ] = None,
    output: Annotated[
        ComparisonFormat, Option("--format", help="How to print the result.")
    ] = ComparisonFormat.TEXT,
) -> None:
    """Tell whether a run is better or worse than a baseline, and why.

    Exits 1 on a regression.
    """
    from evalfacts.cli import comparing

    execute(comparing.compare(baseline, run, limit, case or (), output))
