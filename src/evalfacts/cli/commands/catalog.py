"""Declares `evalfacts catalog`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from evalfacts.cli.commands.options import (
    Actor,
    CaseOption,
    Format,
    FormatOption,
    KOption,
    LabelOption,
    NOption,
    ReplaceUnknownOption,
    TagOption,
    parse_labels,
)
from evalfacts.cli.process import execute

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Draft, review and retire cases, criteria and suites."
)

SuiteName = Annotated[str, Argument(metavar="SUITE", help="A suite's name.")]
AnySuite = Annotated[str, Argument(metavar="[SUITE]", help="A suite's name.", show_default=False)]
CaseId = Annotated[str | None, Option("--case", metavar="ID", help="This case of the suite.")]
CriterionId = Annotated[str | None, Option("--criterion", metavar="ID", help="This criterion of the suite.")]
Number = Annotated[
    int | None,
    Option("--revision", metavar="NUMBER", min=1, max=2**31 - 1, help="Default: the current one."),
]
Note = Annotated[str, Option(metavar="TEXT", help="Why it changed.", show_default=False)]
All = Annotated[bool, Option("--all", help="Every draft in the suite.")]
Limit = Annotated[int, Option(metavar="COUNT", min=0, help="At most this many; 0 for all.")]


@dataclass(frozen=True)
class Subject:
    """A suite, or one case or criterion in it."""

    suite: str
    case: str | None = None
    criterion: str | None = None

    def __post_init__(self) -> None:
        if self.case is not None and self.criterion is not None:
            raise typer.BadParameter("give --case or --criterion, not both.")
        if "" in (self.suite, self.case, self.criterion):
            raise typer.BadParameter("a name cannot be empty.")

    @property
    def is_suite(self) -> bool:
        return self.case is None and self.criterion is None


@app.command("list")
def list_(suite: AnySuite = "", limit: Limit = 100, output: FormatOption = Format.TEXT) -> None:
    """List the suites, or one suite's cases and criteria."""
    from evalfacts.cli import catalog_reading as reading

    execute(reading.revisions(suite, limit, output) if suite else reading.suites(limit, output))


@app.command()
def show(
    suite: SuiteName,
    case: CaseId = None,
    criterion: CriterionId = None,
    revision: Number = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Show a revision, and who published it."""
    from evalfacts.cli import catalog_reading as reading

    execute(reading.show(Subject(suite, case, criterion), revision, output))


@app.command()
def history(
    suite: SuiteName,
    case: CaseId = None,
    criterion: CriterionId = None,
    limit: Limit = 10,
    output: FormatOption = Format.TEXT,
) -> None:
    """List revisions, newest first, with what each changed."""
    from evalfacts.cli import catalog_reading as reading

    execute(reading.history(Subject(suite, case, criterion), limit, output))


@app.command()
def drafts(suite: AnySuite = "", limit: Limit = 100, output: FormatOption = Format.TEXT) -> None:
    """List the drafts that await review."""
    from evalfacts.cli import catalog_reading as reading

    execute(reading.drafts(suite, limit, output))


@app.command()
def diff(
    suite: SuiteName,
    case: CaseId = None,
    criterion: CriterionId = None,
    limit: Limit = 100,
    output: FormatOption = Format.TEXT,
) -> None:
    """Show what a suite's drafts would change."""
    from evalfacts.cli import catalog_reading as reading

    execute(reading.diff(Subject(suite, case, criterion), limit, output))


@app.command()
def export(
    suite: SuiteName,
    path: Annotated[Path, Option("--output", metavar="FILE", help="A new .yaml or .json file.")],
    revision: Number = None,
    settings: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write the published cases, with this file's agent and judge."),
    ] = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Write a suite revision, or the published cases, out as a suite file.

    Recorded rows, snapshot blocks, and cases if there are over 200, go in JSON Lines files beside it.
    It exits 2 if the files cannot express the revision exactly.
    """
    if settings and revision:
        raise typer.BadParameter("give --revision or --settings, not both.")
    from evalfacts.cli import catalog_exporting as exporting

    if settings:
        execute(exporting.export_published(Subject(suite), settings, path, output))
    else:
        execute(exporting.export(Subject(suite), revision, path, output))


@app.command()
def save(
    path: Annotated[Path, Argument(metavar="FILE", help="A suite file, or a file of cases or criteria.")],
    cases_of: Annotated[str | None, Option(metavar="SUITE", help="FILE has cases for this suite.")] = None,
    criteria_of: Annotated[
        str | None, Option(metavar="SUITE", help="FILE has criteria for this suite.")
    ] = None,
    note: Note = "",
    origin: Annotated[str, Option(metavar="TEXT", help="Where it came from.", show_default=False)] = "",
    actor: Actor = "",
    output: FormatOption = Format.TEXT,
) -> None:
    """Save what a file changes as drafts."""
    if cases_of is not None and criteria_of is not None:
        raise typer.BadParameter("give --cases-of or --criteria-of, not both.")
    from evalfacts.cli import catalog_editing as editing

    execute(editing.save(path, cases_of, criteria_of, note, origin, actor, output))


@app.command()
def publish(
    suite: SuiteName,
    case: CaseId = None,
    criterion: CriterionId = None,
    everything: All = False,
    seen: Annotated[
        str,
        Option(
            "--hash",
            metavar="HASH",
            help="Only if it still has the hash that `diff` showed.",
            show_default=False,
        ),
    ] = "",
    note: Note = "",
    actor: Actor = "",
    output: FormatOption = Format.TEXT,
) -> None:
    """Publish a draft. A suite's draft brings those of its cases and criteria."""
    from evalfacts.cli import catalog_editing as editing

    execute(editing.publish(Subject(suite, case, criterion), everything, seen, note, actor, output))


@app.command()
def discard(
    suite: SuiteName,
    case: CaseId = None,
    criterion: CriterionId = None,
    everything: All = False,
    output: FormatOption = Format.TEXT,
) -> None:
    """Delete a draft."""
    from evalfacts.cli import catalog_editing as editing

    execute(editing.discard(Subject(suite, case, criterion), everything, output))


@app.command()
def retire(
    suite: SuiteName,
    reason: Annotated[str, Option(metavar="TEXT", help="Why.")],
    case: CaseId = None,
    criterion: CriterionId = None,
    revision: Number = None,
    actor: Actor = "",
    output: FormatOption = Format.TEXT,
) -> None:
    """Keep a revision out of new plans, for good."""
    from evalfacts.cli import catalog_editing as editing

    execute(editing.retire(Subject(suite, case, criterion), revision, reason, actor, output))


@app.command()
def require_review(
    switch: Annotated[
        str, Argument(metavar="[on|off]", help="Leave it out to see the setting.", show_default=False)
    ] = "",
    actor: Actor = "",
    output: FormatOption = Format.TEXT,
) -> None:
    """Require a second reviewer for every change in the project."""
    if switch not in ("", "on", "off"):
        raise typer.BadParameter(f"{switch!r} is neither on nor off.")
    from evalfacts.cli import catalog_editing as editing

    execute(editing.require_review(switch, actor, output))


@app.command()
def run(
    suite: SuiteName,
    settings: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="A suite file with the agent and judge. Default: the current revision's."
        ),
    ] = None,
    n: NOption = None,
    k: KOption = None,
    case: CaseOption = None,
    tag: TagOption = None,
    label: LabelOption = None,
    replace_unknown: ReplaceUnknownOption = False,
    actor: Actor = "",
    output: FormatOption = Format.TEXT,
) -> None:
    """Run a suite's published cases as an exploratory plan. Exits as `evalfacts run` does."""
    from evalfacts.cli import catalog_editing as editing
    from evalfacts.v1.planner_pb2 import CreatePlanRequest

    request = CreatePlanRequest(n=n, k=k, case_ids=case, tags=tag)
    execute(
        editing.explore(
            Subject(suite), settings, request, parse_labels(label), replace_unknown, actor, output
        )
    )
