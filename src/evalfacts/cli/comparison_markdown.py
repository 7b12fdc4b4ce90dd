"""A comparison as a comment on a pull request."""

import re
from collections.abc import Iterable, Sequence

from evalfacts.cli.layout import line
from evalfacts.cli.words import short
from evalfacts.client import comparison_words as words
from evalfacts.client.comparison_document import word
from evalfacts.client.words import result_word
from evalfacts.v1.compare_pb2 import ChangedCase, Comparison, ShownAttempt
from evalfacts.v1.results_pb2 import RESULT_FAIL, RESULT_PASS

_SIGNS = {"regressed": "❌", "improved": "✅", "inconclusive": "➖"}
_GATES = {RESULT_PASS: "passes", RESULT_FAIL: "fails"}
_ROWS_SHOWN = 20
_CELLS = 400


def comparison_markdown(
    comparison: Comparison, suite: str, *, gated: bool = False, detailed: bool = False
) -> str:
    verdict, (baseline, run) = word(comparison, "verdict"), words.names(comparison)
    sign = (
        "⚠️"
        if verdict != "regressed" and (comparison.confounded or comparison.undecided_could_regress)
        else _SIGNS[verdict]
    )
    facts = [f"**Pass rate:** {words.pass_rates(comparison)}"]
    if comparison.HasField("estimate"):
        facts.append(f"**Change:** {words.difference(comparison)} ({words.interval(comparison)})")
    facts += [f"**Cases:** {_code(each)}" for each in words.basis(comparison)]
    facts.append(f"**Runs:** {_code(baseline)} → {_code(run)}")
    if comparison.confounded:
        facts.append("**Confounded:** more differs than the experiment variable.")
    if comparison.undecided_could_regress:
        facts.append("**Undecided attempts** could still turn out worse.")
    if gated:
        facts.insert(
            0, f"**The gate {_GATES.get(comparison.gate, 'has no answer')}.** {comparison.gate_reason}"
        )
    step, command = words.next_step(comparison, suite)
    moved = [
        (
            _code(f"{kind} {change.name or '(none)'}") + " (significant)" * change.significant,
            words.share(change.baseline),
            words.share(change.run),
        )
        for kind, change in words.rate_changes(comparison, _ROWS_SHOWN)
    ] + [(_code(name), was, now) for name, was, now in words.moved_measures(comparison)]
    differences = [(_code(what), role) for role, what in map(words.plan_difference, comparison.differences)]
    if len(differences) > _ROWS_SHOWN:
        differences[_ROWS_SHOWN:] = [(f"and {len(differences) - _ROWS_SHOWN:,} more", "")]
    sections = [
        f"## {sign} {verdict.capitalize()}: {_code(comparison.run.suite)}",
        comparison.reason,
        "\n".join(f"- {each}" for each in facts),
        _table(("Moved", "Baseline", "Run"), moved),
        _table(("What differs", "Role"), differences),
        *_changed_cases(comparison),
        *(_attempts(case, suite) for case in words.illustrated(comparison.changed_cases, every=detailed)),
        "**Next:** " + ": ".join(filter(None, [step, _code(command)])),
    ]
    return "\n\n".join(filter(None, sections))


def _changed_cases(comparison: Comparison) -> list[str]:
    if not (counts := words.changed_counts(comparison)):
        return []
    rows = [
        (
            _code(case.run.id),
            words.passes(case.baseline),
            words.passes(case.run),
            words.cause(case),
            _code(words.remark(case)),
        )
        for case in comparison.changed_cases
    ]
    more = words.not_shown(comparison)
    table = _table(("Case", "Baseline", "Run", "Cause", "Rules"), rows)
    return [f"### Changed cases: {counts}", table, f"And {more:,} more." * bool(more)]


def _attempts(case: ChangedCase, suite: str) -> str:
    def column(attempt: ShownAttempt) -> list[str]:
        heading = (
            f"{_code(short(attempt.attempt_id))} {result_word(attempt.result)}"
            if attempt.attempt_id
            else "none judged"
        )
        return [heading, *map(_code, (attempt.answer, attempt.error, words.judgment(attempt)))]

    diagnosis = case.diagnosis
    rows = zip(
        ("Attempt", "Answer", "Error", "Judgment"),
        column(diagnosis.baseline_attempt),
        column(diagnosis.run_attempt),
        strict=True,
    )
    table = _table(("", "Baseline", "Run"), [row for row in rows if any(row[1:])])
    step = ": ".join(
        filter(None, [diagnosis.next_step, _code(words.with_suite(diagnosis.next_command, suite))])
    )
    heading = f"#### {_code(case.run.id)}: {words.cause(case)}"
    return "\n\n".join([heading, _code(diagnosis.explanation), table, step])


def _code(text: str) -> str:
    """Anyone's text. Only in a code span can it not link, mention or format."""
    if not (text := line(text, cells=_CELLS).plain):
        return ""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _table(headings: Sequence[str], rows: Sequence[Iterable[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows] if rows else []
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |" for cells in lines)
