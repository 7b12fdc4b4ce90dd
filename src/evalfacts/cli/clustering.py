"""`clusters` and `promote`."""

import shlex
from collections.abc import Sequence

from rich.text import Text

from evalfacts.actions.identity import session_as
from evalfacts.cli import terminal
from evalfacts.cli.commands.options import Format
from evalfacts.cli.terminal.layout import line, next_line, paragraphs
from evalfacts.cli.views.clusters import cluster_lines
from evalfacts.client.documents.scores import cluster_document
from evalfacts.client.results import about
from evalfacts.client.results.clusters import clusters_of, samples_of
from evalfacts.client.results.promoting import NO_CLUSTERS, promote_clusters
from evalfacts.client.results.report import report_of
from evalfacts.client.words import count
from evalfacts.local.session import connect

_SHOWN = 5


async def clusters(
    run_id: str, evaluation_id: str, ids: Sequence[str], samples: int, limit: int | None, output: Format
) -> None:
    if limit is None:
        limit = 0 if ids or output is Format.JSON else _SHOWN
    async with connect(work=False) as session:
        api = session.api
        report = await report_of(api, run_id, evaluation_id)
        found, total = await clusters_of(api, report, samples=samples, ids=ids, limit=limit)
        if not report.settled:
            terminal.say("The run is not judged to the end, so these may change.")
        if output is Format.JSON:
            terminal.print_json(
                {**about(report), "total": total, "clusters": list(map(cluster_document, found))}
            )
            return
        # One contrast is enough on a screen.
        for cluster in found:
            del cluster.healthy_attempt_ids[samples if ids else 1 :]
        named = (each for one in found for each in (*one.sample_attempt_ids, *one.healthy_attempt_ids))
        attempts = await samples_of(api, report, named)
    if not found:
        terminal.print_lines([Text(f"No problem clusters: {NO_CLUSTERS}.")])
        return
    more = f"and {count(total - len(found), 'more cluster')}; --limit 0 lists them all"
    promote = f"evalfacts promote {report.run.id} --cluster {found[0].id}"
    sections = (cluster_lines(cluster, attempts, terminal.width()) for cluster in found)
    terminal.print_lines(
        paragraphs(*sections, [Text(more, "dim")] * (total > len(found)), [next_line(promote)])
    )


async def promote(
    run_id: str, evaluation_id: str, ids: Sequence[str], samples: int, suite: str, actor: str, output: Format
) -> None:
    async with session_as(actor) as session:
        api = session.api
        report = await report_of(api, run_id, evaluation_id)
        suite, found, cases, origins, drafts = await promote_clusters(
            api, report, ids, samples, suite, terminal.say
        )
    if output is Format.JSON:
        listed = [
            {"id": case.id, "origin": origins[case.id], "criteria": [rule.id for rule in case.criteria]}
            for case in cases
        ]
        terminal.print_json({"run_id": report.run.id, "suite": suite, "drafts": drafts, "cases": listed})
    else:
        terminal.print_lines(_promoted_lines(suite, len(found), len(cases), drafts))


def _promoted_lines(suite: str, cluster_count: int, case_count: int, drafts: int) -> list[Text]:
    name = shlex.quote(suite)
    done = f"Saved {count(drafts, 'draft case')} from {count(cluster_count, 'cluster')} in {suite}."
    if drafts < case_count:
        done += f" {count(case_count - drafts, 'case')} already published."
    steps = {
        "Review": f"catalog diff {name}",
        "Publish": f"catalog publish {name} --all",
        "Export": f"catalog export {name} --settings live.yaml --output acceptance.yaml",
        "Run": "run acceptance.yaml",
    }
    commands = [
        Text.assemble((f"{label:9}", "dim"), line(f"evalfacts {command}", "bold"))
        for label, command in steps.items()
        if drafts or label in ("Export", "Run")
    ]
    hint = Text(" " * 9 + "live.yaml is a suite file with only your live `agent` and your `judge`.", "dim")
    return paragraphs([line(done)], [*commands, hint])
