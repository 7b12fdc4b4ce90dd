"""The report as a terminal shows it. Every list is cut short, so that a run of any size fits a screen."""

from collections.abc import Sequence

from rich.text import Text

from evalfacts.cli.terminal.colours import RESULT_COLOURS, badge, coloured
from evalfacts.cli.terminal.layout import (
    and_more,
    clip,
    columns,
    grouped,
    hang,
    labelled,
    line,
    next_line,
    paragraphs,
    titled,
)
from evalfacts.cli.views.changes import changes_lines
from evalfacts.cli.views.clusters import cluster_rows
from evalfacts.cli.views.marks import RED_LINE, legend, marks
from evalfacts.cli.views.matrix import trouble_lines
from evalfacts.cli.views.scores import detail_lines, group_lines, scores_line
from evalfacts.client.results.summary import (
    Summary,
    case_count,
    misses,
    next_command,
    not_assessable,
    standing,
    unmet_criteria,
    unmet_note,
    verdict_word,
)
from evalfacts.client.words import (
    chance,
    count,
    gate_word,
    percent,
    rate_bounds,
    result_word,
    sample_size,
    short,
    tally,
)
from evalfacts.client.words.spend import spend_line
from evalfacts.v1.aggregator_pb2 import Breakdown, Report
from evalfacts.v1.results_pb2 import RESULT_PASS, AttemptResult, CaseResult, Count, CriterionResult, Result

_ALL_CASES_UP_TO = 12
_WORST_CASES = 5
_CRITERIA = 3
_NAME_CELLS = 32


def shows_clusters(report: Report) -> bool:
    """With few cases and no intents, the lists of cases and unmet rules say it all."""
    return report.scores_matter and (bool(report.intents) or case_count(report) > _ALL_CASES_UP_TO)


def cases_shown(report: Report) -> int:
    return _ALL_CASES_UP_TO if case_count(report) <= _ALL_CASES_UP_TO else _WORST_CASES


def shows_matrix(report: Report) -> bool:
    return 1 < case_count(report) <= _ALL_CASES_UP_TO


def gate_line(result: Result.ValueType, reason: str) -> Text:
    return Text.assemble(
        (f"{gate_word(result)}.", f"bold {RESULT_COLOURS[result_word(result)]}"), f" {reason}"
    )


def explained_criteria(report: Report) -> list[CriterionResult]:
    """The criteria that are shown with an example: red lines, and the required one most often unmet."""
    required = [criterion for criterion in unmet_criteria(report, red=False) if not criterion.advisory]
    return unmet_criteria(report, red=True)[:_CRITERIA] + required[:1]


def report_lines(
    summary: Summary, width: int, *, split: Breakdown | None = None, full: bool = False
) -> list[Text]:
    groups = group_lines(split.field, split.groups, width) if split else []
    if split and not full:
        return paragraphs(_verdict(summary, width), groups)
    return paragraphs(
        _verdict(summary, width),
        _red_lines(summary, width),
        _cases(summary, width),
        trouble_lines(summary.rows, width),
        labelled(_figures(summary, width), width),
        detail_lines(summary.report, width) if full else [],
        groups,
        changes_lines(summary.report, summary.changes, width) if summary.changes else [],
        [next_line(f"evalfacts {next_command(summary)}")],
    )


def _verdict(summary: Summary, width: int) -> list[Text]:
    report, run = summary.report, summary.report.run
    word = verdict_word(report)
    head = Text.assemble(badge(word, RESULT_COLOURS.get(word, "yellow")), " ")
    revision = f", evaluation {report.evaluation.number}" if report.evaluation.number > 1 else ""
    where = Text.assemble(line(run.suite, "bold", _NAME_CELLS), (f"  run {run.id}{revision}", "dim"))
    lines = [Text.assemble(head, where)]
    size = sample_size(case_count(report), report.sampled_from)
    sample = f"The cases are {size}." if report.sampled_from else ""
    for text in (line(report.reason), Text(sample), line(standing(summary), "yellow", 4 * width)):
        if text:
            lines += hang(" " * head.cell_len, text, width)
    return lines


def _red_lines(summary: Summary, width: int) -> list[Text]:
    hit = unmet_criteria(summary.report, red=True)
    lines = []
    for criterion in hit[:_CRITERIA]:
        attempts = summary.examples.get(criterion.id, ())
        name = line(criterion.id, "bold", _NAME_CELLS)
        flag = line(criterion.red_flag_type, "red", _NAME_CELLS)
        lines.append(Text.assemble("  ", (RED_LINE.shape, RED_LINE.style), " ", name, "  ", flag))
        where = count(misses(criterion), "attempt")
        lines.append(
            Text.assemble("    ", where, _in_cases(attempts, misses(criterion), width - len(where) - 4))
        )
        if attempts:
            cells = 2 * width - 24 if len(hit) == 1 else width - 4
            lines += hang("    ", _example(attempts[0], criterion.id, cells), width)
    return titled("Red lines", lines + and_more(len(hit) - _CRITERIA, "  "))


def _in_cases(attempts: Sequence[AttemptResult], total: int, cells: int) -> Text:
    names = [line(name, cells=_NAME_CELLS) for name in dict.fromkeys(each.case_id for each in attempts)]
    for shown in range(len(names), 0, -1):
        more = ", …" if shown < len(names) or len(attempts) < total else ""
        text = Text.assemble(" in ", Text(", ").join(names[:shown]), more)
        if text.cell_len <= cells:
            return text
    return Text()


def _example(attempt: AttemptResult, criterion_id: str, cells: int) -> Text:
    note = line(unmet_note(attempt, criterion_id))
    return clip(Text.assemble((f"{short(attempt.attempt_id)}  ", "dim"), note), cells)


def _cases(summary: Summary, width: int) -> list[Text]:
    counts = summary.report.cases
    totals = tally(
        failed=counts.failed, pending=counts.pending, exploratory=counts.exploratory, passed=counts.passed
    )

    def rows(name_cells: int) -> list[Text]:
        return columns([_case_row(case, name_cells) for case in summary.cases], right={3}, indent="  ")

    excess = max((row.cell_len for row in rows(1)), default=0) - 1
    lines = [Text.assemble(("Cases", "bold"), "  ", totals)]
    # Among many single attempts no case stands out, and the clusters say more.
    if summary.clusters and summary.report.planned == case_count(summary.report) > _ALL_CASES_UP_TO:
        return lines
    lines += rows(max(12, width - excess))
    hidden = case_count(summary.report) - len(summary.cases)
    footer = list(filter(None, [*and_more(hidden), legend(summary.cases)]))
    return lines + (hang("  ", Text("    ").join(footer), width) if footer else [])


def _case_row(case: CaseResult, name_cells: int) -> list[Text]:
    if case.red_line_hits:
        why = Text("red line", "red")
    elif case.n > 1 and (case.result != RESULT_PASS or case.passed < case.n):
        why = Text(f"needs {case.k:,}", "dim")
    else:
        why = Text()
    return [
        coloured(case.result),
        line(case.id, cells=name_cells),
        marks(case),
        Text(f"{case.passed}/{case.n}"),
        why,
    ]


def _figures(summary: Summary, width: int) -> list[tuple[str, Text]]:
    report = summary.report
    # Once every slot is filled, each attempt that did not count has had a replacement.
    replaced = report.run.attempts.product == report.planned
    unassessable = not_assessable(report)
    cells = width - len("Not counted  ")
    groups = {
        "Pass rate": [_pass_rate(report)],
        "pass^k": _pass_hat_k(report),
        "Scores": [scores_line(report.scores)] * (report.scores_matter and report.judged > 0),
        "Clusters": cluster_rows(summary.clusters, summary.cluster_count, cells),
        "Unmet": [] if summary.clusters else _unmet_rows(summary, cells),
        "Replaced" if replaced else "Not counted": _causes(report.not_counted, "attempt", cells),
        "Pending": _causes(report.pending_causes, "judgment", cells),
        "No data for": [line(", ".join(c.id for c in unassessable), cells=cells)] * bool(unassessable),
        "Spend": [line(spent)] if (spent := spend_line(report.spend)) else [],
        "Gate": [gate_line(report.gate.result, report.gate.reason)] if report.HasField("gate") else [],
    }
    return grouped(groups)


def _pass_rate(report: Report) -> Text:
    rate = rate_bounds(report.pass_rate, report.pass_rate_upper)
    detail = f"{report.passed:,} of {count(report.planned, 'attempt')}"
    if undecided := report.planned - report.passed - report.failed:
        detail += f", {undecided:,} undecided"
    return Text.assemble((rate, "bold"), (f"  {detail}", "dim"))


def _pass_hat_k(report: Report) -> list[Text]:
    largest = len(report.pass_hat_k)
    # These count every undecided attempt as a miss, which says little until all are made.
    if largest < 2 or report.run.attempts.product < report.planned or not report.passed + report.failed:
        return []
    ks = range(1, largest + 1) if largest <= 4 else (1, 2, (largest + 1) // 2, largest)
    values = [Text.assemble((f"k={k} ", "dim"), chance(report.pass_hat_k[k - 1])) for k in ks]
    if report.passed + report.failed < report.planned:
        values.insert(0, Text("at least"))
    return [Text("  ").join(values)]


def _unmet_rows(summary: Summary, cells: int) -> list[Text]:
    unmet = unmet_criteria(summary.report, red=False)
    table = []
    for criterion in unmet[:_CRITERIA]:
        missed = tally(violated=criterion.violated, partial=criterion.partial)
        note = "advisory" if criterion.advisory else f"{percent(criterion.compliance)} followed"
        table.append([line(criterion.id, cells=24), Text(missed), Text(note, "dim")])
    rows = columns(table)
    if unmet and (attempts := summary.examples.get(unmet[0].id)):
        rows.insert(1, Text.assemble("  ", _example(attempts[0], unmet[0].id, cells - 2)))
    return rows + and_more(len(unmet) - _CRITERIA)


def _causes(counts: Sequence[Count], noun: str, cells: int) -> list[Text]:
    """Each cause's share, and an example of the commonest."""
    if not counts:
        return []
    ranked = sorted(counts, key=lambda each: -each.count)
    shares = ", ".join(f"{each.count:,} {each.name}" for each in ranked) if ranked[1:] else ranked[0].name
    total = count(sum(each.count for each in ranked), noun)
    rows = [line(f"{total}: {shares}", cells=2 * cells - 24)]
    if example := line(ranked[0].example, "dim", cells - 2):
        rows.append(Text.assemble("  ", example))
    return rows
