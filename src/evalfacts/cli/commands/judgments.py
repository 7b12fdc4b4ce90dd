"""Declares the commands that judge again, by a model or by people."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from evalfacts.cli.commands.options import (
    EvaluationOption,
    Format,
    FormatOption,
    ReportFilesOption,
    ReportFormat,
    ReportFormatOption,
    ReviewerOption,
    RunArgument,
    SetOption,
)
from evalfacts.cli.formats.output import Output
from evalfacts.cli.process import execute
from evalfacts.limits import REVIEW_SIZE


def rejudge(
    run: RunArgument,
    suite: Annotated[
        Path | None,
        Option("--suite", metavar="SUITE", help="Take the rubric, judge and expected values from this file."),
    ] = None,
    sets: SetOption = None,
    afresh: Annotated[bool, Option("--all", help="Reuse no judgment but people's.")] = False,
    printed: ReportFormatOption = ReportFormat.TEXT,
    files: ReportFilesOption = None,
) -> None:
    """Judge a run's stored attempts again. The agent is not called.

    Judgments whose rule, evidence and judge are unchanged are reused. Exits as `run` does.
    """
    from evalfacts.cli import rejudging

    output = Output.of(printed, files)
    execute(rejudging.rejudge(run, suite, sets or (), afresh, output))


def evaluations(run: RunArgument = "latest", output: FormatOption = Format.TEXT) -> None:
    """List the judgings of a run, newest first."""
    from evalfacts.cli import rejudging

    execute(rejudging.evaluations(run, output))


def override(
    target: Annotated[str, Argument(metavar="ATTEMPT", help="An attempt; with --from, a run.")],
    criterion: Annotated[
        str,
        Argument(metavar="CRITERION", help="One that the model judges, or `intent`.", show_default=False),
    ] = "",
    status: Annotated[
        str,
        Argument(
            metavar="STATUS",
            help="FOLLOWED, PARTIAL, VIOLATED or NOT_APPLICABLE. For `intent`: an intent, or `none`.",
            show_default=False,
        ),
    ] = "",
    reason: Annotated[str, Option(metavar="TEXT", help="Why. Required.", show_default=False)] = "",
    source_id: Annotated[
        str, Option(metavar="ID", help="For citation_support: the block.", show_default=False)
    ] = "",
    claim: Annotated[
        str, Option(metavar="TEXT", help="The claim, if the block is cited for several.", show_default=False)
    ] = "",
    binding: Annotated[
        str,
        Option(
            metavar="ID", help="The binding that you saw. Needed to replace a person's.", show_default=False
        ),
    ] = "",
    file: Annotated[
        Path | None,
        Option("--from", metavar="FILE", help="A table with attempt_id, criterion_id, status and reason."),
    ] = None,
    reviewer: ReviewerOption = "",
    output: FormatOption = Format.TEXT,
) -> None:
    """Put a person's judgment in place of the model's.

    A file is applied whole or not at all. This returns once the report has the change, and exits 0
    whatever the verdict is.
    """
    values = {"criterion_id": criterion, "status": status, "reason": reason}
    if file is None and not all(values.values()):
        raise typer.BadParameter("give ATTEMPT CRITERION STATUS --reason TEXT, or RUN --from FILE.")
    values |= {"source_id": source_id, "claim": claim, "binding_id": binding}
    if file and any(values.values()):
        raise typer.BadParameter("with --from, give only the run: the rest belongs in the file.")
    from evalfacts.cli import overriding

    if file:
        execute(overriding.from_file(target, file, reviewer, output))
    execute(overriding.one({"attempt_id": target, **values}, reviewer, output))


def review(
    run: RunArgument = "latest",
    seed: Annotated[
        int, Option(metavar="NUMBER", min=0, max=2**63, help="The same seed draws the same queue.")
    ] = 0,
    size: Annotated[
        int, Option(metavar="COUNT", min=1, max=REVIEW_SIZE, help="How many judgments to draw.")
    ] = 100,
    file: Annotated[
        Path | None, Option("--output", metavar="FILE", help="Write a CSV sheet for `override --from`.")
    ] = None,
    reviewer: ReviewerOption = "",
    output: FormatOption = Format.TEXT,
) -> None:
    """Check the model's judgments that most need a person.

    On a terminal it asks about one at a time. Elsewhere it lists them.
    """
    from evalfacts.cli import reviewing

    execute(reviewing.review(run, seed, size, file, reviewer, output))


def calibrate(
    run: RunArgument = "latest", evaluation: EvaluationOption = "", output: FormatOption = Format.TEXT
) -> None:
    """Compare the model's judgments with people's, rule by rule."""
    from evalfacts.cli import calibrating

    execute(calibrating.calibrate(run, evaluation, output))
