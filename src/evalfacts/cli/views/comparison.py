"""A comparison as a terminal shows it."""

from itertools import zip_longest

from rich.text import Text

from evalfacts.cli.terminal.colours import badge, coloured
from evalfacts.cli.terminal.layout import (
    and_more,
    clip,
    columns,
    grouped,
    hang,
    labelled,
    line,
    pad,
    paragraphs,
)
from evalfacts.client.words import comparison as words
from evalfacts.client.words import short
from evalfacts.client.words.comparison import word
from evalfacts.v1.compare_pb2 import ChangedCase, Comparison, ShownAttempt

# How many changed cases each format diagnoses, unless the caller says.
CASES_DIAGNOSED = {"text": 6, "markdown": 20, "html": 20, "json": 100}
_COLOURS = {"regressed": "red", "worse": "red", "improved": "green", "better": "green"}
_ROLE_STYLES = {"confound": "bold yellow", "variable": "cyan"}
_ROWS_SHOWN = 8
_ANSWER_LINES = 3
_LABEL_CELLS = len("Pass rate  ")


def comparison_lines(comparison: Comparison, width: int, suite: str, *, detailed: bool = False) -> list[Text]:
    """`detailed` shows the attempts of every changed case, and more of each."""
    shown = words.illustrated(comparison.changed_cases, every=detailed)
    step, command = words.next_step(comparison, suite)
    # A command is never wrapped, so that it can be copied.
    advice = line(step, cells=200), ": " * bool(step and command), line(command, "bold")
    return paragraphs(
        _verdict(comparison, width),
        labelled(_figures(comparison, width - _LABEL_CELLS), width),
        _changed_cases(comparison, width),
        *(_side_by_side(case, width, suite, command, 4 if detailed else 1) for case in shown),
        [Text.assemble(("Next  ", "dim"), *advice)],
    )


def _verdict(comparison: Comparison, width: int) -> list[Text]:
    verdict, (baseline, run) = word(comparison, "verdict"), words.names(comparison)
    head = Text.assemble(badge(verdict, _COLOURS.get(verdict, "yellow")), " ")
    title = [line(comparison.run.suite, "bold", 32), line(f"{baseline} → {run}", "dim", 80)]
    lines = [Text.assemble(head, Text("  ").join(title))]
    warnings = []
    if comparison.confounded:
        warnings.append("Confounded: more differs than the experiment variable.")
    if comparison.undecided_could_regress:
        warnings.append("Undecided attempts could still turn out worse.")
    for text in (line(comparison.reason), *(Text(each, "yellow") for each in warnings)):
        lines += hang(" " * head.cell_len, text, width)
    return lines


def _figures(comparison: Comparison, cells: int) -> list[tuple[str, Text]]:
    estimate = Text.assemble((words.difference(comparison), "bold"), f"  {words.interval(comparison)}")
    moved = [
        [line(name, cells=40), Text(f"{was} → {now}")] for name, was, now in words.moved_measures(comparison)
    ]
    rates = [
        [
            line(f"{kind} {change.name or '(none)'}", cells=32),
            Text(f"{words.share(change.baseline)} → {words.share(change.run)}"),
            Text("significant" * change.significant, "bold"),
        ]
        for kind, change in words.rate_changes(comparison, _ROWS_SHOWN)
    ]
    differences = [
        [Text(role, _ROLE_STYLES.get(role, "dim")), line(what, cells=cells - 13)]
        for role, what in map(words.plan_difference, comparison.differences[:_ROWS_SHOWN])
    ]
    more = len(comparison.differences) - len(differences)
    groups = {
        "Pass rate": [Text(words.pass_rates(comparison))],
        "Change": [estimate] * comparison.HasField("estimate"),
        "Cases": [line(each) for each in words.basis(comparison)],
        "Moved": columns([*rates, *([*row, Text()] for row in moved)]),
        "Differs": columns(differences) + and_more(more) or [Text("nothing", "dim")],
    }
    return grouped(groups)


def _changed_cases(comparison: Comparison, width: int) -> list[Text]:
    if not (counts := words.changed_counts(comparison)):
        return [Text("No case changed.", "dim")] * bool(comparison.paired and comparison.cases_compared)
    rows = [
        [
            line(case.run.id, cells=width // 3),
            Text(
                f"{words.passes(case.baseline)} → {words.passes(case.run)}",
                _COLOURS.get(word(case, "direction"), "yellow"),
            ),
            Text(words.cause(case), "bold"),
            line(words.remark(case), "red" if case.new_red_lines else "dim"),
        ]
        for case in comparison.changed_cases
    ]
    lines = [Text.assemble(("Changed cases", "bold"), f"  {counts}")]
    table = columns(rows, indent="  ") or [Text("  none of those asked for", "dim")]
    lines += [clip(row, width) for row in table]
    if more := words.not_shown(comparison):
        lines.append(Text(f"  and {more:,} more; --limit 0 lists all, and --case ID shows one", "dim"))
    return lines


def _side_by_side(case: ChangedCase, width: int, suite: str, last_command: str, room: int) -> list[Text]:
    diagnosis, cells = case.diagnosis, (width - 5) // 2
    lines = hang(
        Text.assemble(line(case.run.id, "bold", width // 3), "  "), line(diagnosis.explanation), width
    )
    left = _attempt("baseline", diagnosis.baseline_attempt, cells, room)
    right = _attempt("run", diagnosis.run_attempt, cells, room)
    for part in zip(left, right, strict=True):
        for first, second in zip_longest(*part, fillvalue=Text()):
            lines.append(Text.assemble("  ", pad(first, cells), (" │ ", "dim"), second))
            lines[-1].rstrip()
    if (command := words.with_suite(diagnosis.next_command, suite)) and command != last_command:
        lines.append(line(f"{diagnosis.next_step}: {command}", "dim"))
        lines[-1].pad_left(2)
    return lines


def _attempt(side: str, attempt: ShownAttempt, cells: int, room: int) -> list[list[Text]]:
    """Its heading, answer, error and judgment, each as a few lines."""

    def wrapped(text: str, most: int, style: str = "") -> list[Text]:
        lines = hang("", line(text, style, cells * (most + 1)), cells) if text else []
        if len(lines) > most:
            lines[most - 1] = clip(Text.assemble(lines[most - 1], " …"), cells)
        return lines[:most]

    if not attempt.attempt_id:
        return [[clip(Text(f"{side}: no judged attempt", "dim"), cells)], [], [], []]
    heading = Text.assemble(line(f"{side} {short(attempt.attempt_id)}", "dim"), " ", coloured(attempt.result))
    return [
        [clip(heading, cells)],
        wrapped(attempt.answer or "(no answer)", _ANSWER_LINES * room),
        wrapped(attempt.error, room, "red"),
        wrapped(words.judgment(attempt), 2 * room, "dim"),
    ]
