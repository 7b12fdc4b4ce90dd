"""A comparison as a comment on a pull request."""

from evalfacts.cli.formats.markdown import and_more, code, table
from evalfacts.client.words import comparison as words
from evalfacts.client.words import gate_word, result_word, short
from evalfacts.client.words.comparison import word
from evalfacts.v1.compare_pb2 import ChangedCase, Comparison, ShownAttempt

_SIGNS = {"regressed": "❌", "improved": "✅", "inconclusive": "➖"}
_ROWS_SHOWN = 20


def comparison_markdown(
    comparison: Comparison, suite: str, *, gated: bool = False, detailed: bool = False
) -> str:
    verdict, (baseline, run) = word(comparison, "verdict"), words.names(comparison)
    has_warning = comparison.confounded or comparison.undecided_could_regress
    sign = "⚠️" if has_warning and verdict != "regressed" else _SIGNS[verdict]
    facts = [f"**Pass rate:** {words.pass_rates(comparison)}"]
    if comparison.HasField("estimate"):
        facts.append(f"**Change:** {words.difference(comparison)} ({words.interval(comparison)})")
    facts += [f"**Cases:** {code(each)}" for each in words.basis(comparison)]
    facts.append(f"**Runs:** {code(baseline)} → {code(run)}")
    if comparison.confounded:
        facts.append("**Confounded:** more differs than the experiment variable.")
    if comparison.undecided_could_regress:
        facts.append("**Undecided attempts** could still turn out worse.")
    if gated:
        facts.insert(0, f"**The gate {gate_word(comparison.gate)}.** {comparison.gate_reason}")
    step, command = words.next_step(comparison, suite)
    moved = [
        (
            code(f"{kind} {change.name or '(none)'}") + " (significant)" * change.significant,
            words.share(change.baseline),
            words.share(change.run),
        )
        for kind, change in words.rate_changes(comparison, _ROWS_SHOWN)
    ] + [(code(name), was, now) for name, was, now in words.moved_measures(comparison)]
    differences = [(code(what), role) for role, what in map(words.plan_difference, comparison.differences)]
    if len(differences) > _ROWS_SHOWN:
        differences[_ROWS_SHOWN:] = [(f"and {len(differences) - _ROWS_SHOWN:,} more", "")]
    sections = [
        f"## {sign} {verdict.capitalize()}: {code(comparison.run.suite)}",
        comparison.reason,
        "\n".join(f"- {each}" for each in facts),
        table(("Moved", "Baseline", "Run"), moved),
        table(("What differs", "Role"), differences),
        *_changed_cases(comparison),
        *(_attempts(case, suite) for case in words.illustrated(comparison.changed_cases, every=detailed)),
        "**Next:** " + ": ".join(filter(None, [step, code(command)])),
    ]
    return "\n\n".join(filter(None, sections))


def _changed_cases(comparison: Comparison) -> list[str]:
    if not (counts := words.changed_counts(comparison)):
        return []
    rows = [
        (
            code(case.run.id),
            words.passes(case.baseline),
            words.passes(case.run),
            words.cause(case),
            code(words.remark(case)),
        )
        for case in comparison.changed_cases
    ]
    grid = table(("Case", "Baseline", "Run", "Cause", "Rules"), rows)
    return [f"### Changed cases: {counts}", grid, and_more(words.not_shown(comparison))]


def _attempts(case: ChangedCase, suite: str) -> str:
    def column(attempt: ShownAttempt) -> list[str]:
        heading = (
            f"{code(short(attempt.attempt_id))} {result_word(attempt.result)}"
            if attempt.attempt_id
            else "none judged"
        )
        return [heading, *map(code, (attempt.answer, attempt.error, words.judgment(attempt)))]

    diagnosis = case.diagnosis
    rows = zip(
        ("Attempt", "Answer", "Error", "Judgment"),
        column(diagnosis.baseline_attempt),
        column(diagnosis.run_attempt),
        strict=True,
    )
    grid = table(("", "Baseline", "Run"), [row for row in rows if any(row[1:])])
    step = ": ".join(
        filter(None, [diagnosis.next_step, code(words.with_suite(diagnosis.next_command, suite))])
    )
    heading = f"#### {code(case.run.id)}: {words.cause(case)}"
    return "\n\n".join([heading, code(diagnosis.explanation), grid, step])
