"""Scores, compliance and groups of attempts, as a terminal shows them."""

from collections.abc import Sequence

from rich.text import Text

from evalfacts.cli.terminal.layout import clip, columns, hang, line, paragraphs, titled
from evalfacts.client.results.summary import not_assessable
from evalfacts.client.words import health, percent
from evalfacts.v1.aggregator_pb2 import Report
from evalfacts.v1.results_pb2 import Compliance, CriterionResult, Group, Scores

_NAME_CELLS = 32
_BAR_CELLS = 30
_SCORE_COLOURS = ("red", "red", "yellow", "green", "green")


def scores_line(scores: Scores) -> Text:
    counts = (
        Text.assemble((f"{score}: ", "dim"), f"{count:,}") for score, count in enumerate(scores.counts, 1)
    )
    return Text("  ").join([Text(f"{health(scores)} healthy", "bold"), *counts])


def detail_lines(report: Report, width: int) -> list[Text]:
    """What `report --full` adds."""
    flags = [[line(flag.name, "red", _NAME_CELLS), Text(f"{flag.count:,}")] for flag in report.red_flags]
    assessable = [each for each in report.criteria if not each.not_assessable]
    categories = [[line(each.name, cells=_NAME_CELLS), *_kept(each)] for each in report.categories]
    kept = ("COMPLIANCE", "FOLLOWED", "PARTIAL", "VIOLATED")
    return paragraphs(
        titled("Scores", _distribution(report.scores)),
        titled("Red flags", columns(flags, right={1}, indent="  ")),
        titled("Rules", _table(("RULE", *kept, "N/A", "PENDING"), list(map(_rule_row, assessable)), width)),
        titled("Categories", _table(("CATEGORY", *kept), categories, width)),
        titled("Intents", group_lines("intent", report.intents, width)),
        titled("Worth logging: the data cannot show these rules", _not_assessable(report, width)),
        hang(Text("Split by  ", "dim"), line(", ".join(report.fields)), width) if report.fields else [],
    )


def group_lines(field: str, groups: Sequence[Group], width: int) -> list[Text]:
    heading = (field.upper(), "JUDGED", "PASSED", "HEALTHY", "COMPLIANCE", "RED LINES", "MOST UNMET")
    return _table(heading, list(map(_group_row, groups)), width, words={6})


def _table(
    heading: Sequence[str], rows: list[list[Text]], width: int, words: set[int] | None = None
) -> list[Text]:
    """The first column and those in `words` are text, and the rest are numbers."""
    if not rows:
        return []
    right = set(range(1, len(heading))) - (words or set())
    table = columns([[line(name, "dim", _NAME_CELLS) for name in heading], *rows], right=right, indent="  ")
    # Where a row is too wide, only words are cut. Numbers are left for the terminal to wrap.
    numbers = columns(
        [[Text(name) for name in heading[: max(right) + 1]], *(r[: max(right) + 1] for r in rows)]
    )
    return [clip(row, max(width, numbers[0].cell_len + 16)) for row in table]


def _distribution(scores: Scores) -> list[Text]:
    if not (judged := sum(scores.counts) + scores.unscored):
        return []
    rows = [(str(score), count, _SCORE_COLOURS[score - 1]) for score, count in enumerate(scores.counts, 1)]
    rows += [("none yet", scores.unscored, "dim")] * bool(scores.unscored)
    table = [
        [
            Text(name),
            Text(f"{n:,}"),
            Text(percent(n / judged)),
            Text("█" * -(-_BAR_CELLS * n // judged), colour),
        ]
        for name, n, colour in rows
    ]
    return columns(table, right={1, 2}, indent="  ")


def _rate(compliance: Compliance) -> Text:
    return Text(percent(compliance.rate) if compliance.HasField("rate") else "-")


def _kept(each: Compliance) -> list[Text]:
    return [_rate(each), *(Text(f"{n:,}") for n in (each.followed, each.partial, each.violated))]


def _rule_row(rule: CriterionResult) -> list[Text]:
    kind = (" red line", "red") if rule.red_flag_type else (" advisory" * rule.advisory, "dim")
    counts = (rule.followed, rule.partial, rule.violated, rule.not_applicable, rule.pending)
    return [
        Text.assemble(line(rule.id, cells=_NAME_CELLS), kind),
        Text(percent(rule.compliance) if rule.HasField("compliance") else "-"),
        *(Text(f"{count:,}") for count in counts),
    ]


def _group_row(group: Group) -> list[Text]:
    unmet = (f"{rule.id} ({rule.partial + rule.violated:,})" for rule in group.most_unmet[:1])
    return [
        line(group.value, cells=_NAME_CELLS) if group.value else Text("(none)", "dim"),
        Text(f"{group.attempts:,}"),
        Text(f"{group.passed:,}"),
        Text(health(group.scores)),
        _rate(group.compliance),
        Text(f"{group.red_line_hits:,}", "red" if group.red_line_hits else ""),
        line("".join(unmet)),
    ]


def _not_assessable(report: Report, width: int) -> list[Text]:
    return [
        wrapped
        for rule in not_assessable(report)
        for wrapped in hang(
            Text.assemble(
                "  ", line(rule.id, cells=_NAME_CELLS), (" red line" * bool(rule.red_flag_type), "red"), "  "
            ),
            line(rule.text, "dim", 2 * width),
            width,
        )
    ]
