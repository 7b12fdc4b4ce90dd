"""A report as a comment on a pull request. Every list is cut short."""

from collections.abc import Iterable, Sequence

from evalfacts.cli.formats.markdown import and_more, code, table
from evalfacts.client.results.summary import (
    Summary,
    case_count,
    deciding_result,
    next_command,
    standing,
    unmet_criteria,
    unmet_note,
    verdict_word,
)
from evalfacts.client.words import count, gate_word, percent, rate_bounds, result_word, some
from evalfacts.client.words import spend as spend_words
from evalfacts.v1.aggregator_pb2 import Report
from evalfacts.v1.matrix_pb2 import MatrixCell, MatrixRow
from evalfacts.v1.results_pb2 import RESULT_PASS, Count
from evalfacts.v1.spend_pb2 import Spend

CASES_SHOWN = 20
_RULES_SHOWN = 10
_NAMES_IN_A_CELL = 3
_NAME_CELLS = 80
_SIGNS = {"pass": "✅", "fail": "❌"}


def report_markdown(summary: Summary, rows: Sequence[MatrixRow]) -> str:
    """`rows` are the worst cases."""
    report, word = summary.report, verdict_word(summary.report)
    title, reason = word.capitalize(), f"{report.reason} {code(standing(summary))}".rstrip()
    # The heading must agree with the job's status.
    if report.HasField("gate"):
        title = f"The gate {gate_word(report.gate.result)}"
        reason = f"{report.gate.reason}\n\n**Verdict: {word}.** {reason}"
    sections = [
        f"## {_SIGNS.get(result_word(deciding_result(report)), '⚠️')} {title}: {code(report.run.suite)}",
        reason,
        "\n".join(f"- {fact}" for fact in _facts(report)),
        *_rules(summary),
        *_cases(report, rows),
        _spend(report.spend),
        f"**Next:** `evalfacts {next_command(summary)}`",
    ]
    return "\n\n".join(filter(None, sections))


def _facts(report: Report) -> list[str]:
    rate = rate_bounds(report.pass_rate, report.pass_rate_upper)
    facts = {
        "Pass rate:": f"{rate} ({report.passed:,} of {count(report.planned, 'attempt')})",
        "Sample:": f"{case_count(report):,} of {report.sampled_from:,} cases" * bool(report.sampled_from),
        "Attempts not counted:": _causes(report.not_counted),
        "Judgments pending:": _causes(report.pending_causes),
        "Run:": f"`{report.run.id}`, evaluation {report.evaluation.number}",
    }
    return [f"**{label}** {fact}" for label, fact in facts.items() if fact]


def _causes(counts: Sequence[Count]) -> str:
    return some([f"{each.count:,} {code(each.name, _NAME_CELLS)}" for each in counts], _NAMES_IN_A_CELL)


def _criteria(cells: Iterable[MatrixCell]) -> str:
    return some([code(cell.criterion_id, _NAME_CELLS) for cell in cells], _NAMES_IN_A_CELL)


def _rules(summary: Summary) -> list[str]:
    unmet = unmet_criteria(summary.report, red=True) + unmet_criteria(summary.report, red=False)
    rows = []
    for rule in unmet[:_RULES_SHOWN]:
        kind = "advisory" if rule.advisory else "required"
        notes = (unmet_note(attempt, rule.id) for attempt in summary.examples.get(rule.id, ()))
        rows.append(
            (
                code(rule.id, _NAME_CELLS),
                f"**red line** {code(rule.red_flag_type, _NAME_CELLS)}" if rule.red_flag_type else kind,
                f"{rule.violated:,}",
                f"{rule.partial:,}",
                percent(rule.compliance),
                code(next(notes, ""), 200),
            )
        )
    headings = ("Rule", "Kind", "Violated", "Partial", "Followed", "Example")
    return ["### Unmet rules", table(headings, rows), and_more(len(unmet) - len(rows))] if rows else []


def _cases(report: Report, rows: Sequence[MatrixRow]) -> list[str]:
    shown = [
        (
            code(row.case.id, _NAME_CELLS),
            result_word(row.case.result) + ", **red line**" * bool(row.case.red_line_hits),
            f"{row.case.passed:,} of {row.case.n:,}",
            f"{row.case.k:,}",
            _criteria(cell for cell in row.cells if cell.violated or cell.partial),
            _criteria(cell for cell in row.cells if cell.pending),
        )
        for row in rows
        if row.case.result != RESULT_PASS
    ]
    others = case_count(report) - report.cases.passed
    headings = ("Case", "Result", "Passed", "Needs", "Unmet", "Undecided")
    title = f"### Cases that did not pass: {others:,} of {case_count(report):,}"
    return [title, table(headings, shown), and_more(others - len(shown))] if shown else []


def _spend(spend: Spend) -> str:
    rows = [
        (
            who,
            f"{part.calls:,}" if part.calls else "recorded",
            *(
                f"{tokens:,}" * bool(part.replies_with_usage)
                for tokens in (part.input_tokens, part.output_tokens)
            ),
            f"{part.replies_without_usage:,}",
            " / ".join(map(spend_words.duration, (part.latency.p50_ms, part.latency.p95_ms)))
            * part.HasField("latency"),
            code(spend_words.cost_of(part, spend.currency)),
        )
        for who, part in spend_words.parts(spend)
    ]
    return table(("Spend", "Calls", "Tokens in", "Tokens out", "No usage", "p50 / p95", "Cost"), rows)
