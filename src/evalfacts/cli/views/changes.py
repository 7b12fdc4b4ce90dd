"""What a rejudge or an override changed, as a terminal shows it."""

from collections.abc import Sequence

from rich.text import Text

from evalfacts.cli.terminal.colours import coloured
from evalfacts.cli.terminal.layout import and_more, columns, grouped, labelled, line
from evalfacts.client.words import count, judgment_word, short
from evalfacts.client.words.review import difference_text
from evalfacts.v1.aggregator_pb2 import Report
from evalfacts.v1.changes_pb2 import Changes, Flip, LapsedOverride
from evalfacts.v1.results_pb2 import Result

ENTRIES_SHOWN = 3
_DIFFERENCES_SHOWN = 6

Rows = list[tuple[str, Text]]


def moved(previous: Result.ValueType, result: Result.ValueType) -> Text:
    if previous == result:
        return Text.assemble("still ", coloured(result))
    return Text.assemble(coloured(previous), " → ", coloured(result))


def _under(label: str, lines: Sequence[Text], total: int) -> Rows:
    return grouped({label: [*lines, *and_more(total - len(lines))]})


def flip_rows(label: str, flips: Sequence[Flip], total: int) -> Rows:
    """The first few of `total` flips, for `labelled`."""
    table = [
        [moved(flip.previous, flip.result), Text(short(flip.attempt_id), "dim"), line(flip.case_id, cells=32)]
        for flip in flips[:ENTRIES_SHOWN]
    ]
    return _under(label, columns(table) or [Text("no verdict changed", "dim")], total)


def changes_lines(report: Report, changes: Changes, width: int) -> list[Text]:
    evaluation, cells = report.evaluation, width - len("  Judge calls  ")
    differences = [
        line(difference_text(each), cells=cells) for each in changes.differences[:_DIFFERENCES_SHOWN]
    ]
    lapsed = [line(_lapsed(each), "yellow", cells) for each in changes.lapsed_overrides[:ENTRIES_SHOWN]]
    rows = [
        *_under("Changed", differences or [Text("nothing", "dim")], len(changes.differences)),
        ("Judge calls", Text(f"{evaluation.calls_made:,} made, {evaluation.calls_saved:,} saved")),
    ]
    # Until then, whatever is not judged yet would seem to have flipped.
    if report.settled:
        rows.append(("Verdict", moved(changes.previous_result, report.result)))
        if changes.flipped_attempt_count or changes.flipped_case_count:
            rows += flip_rows("Cases", changes.flipped_cases, changes.flipped_case_count)
        rows += flip_rows("Attempts", changes.flipped_attempts, changes.flipped_attempt_count)
    if lapsed:
        total = Text(f"{count(evaluation.lapsed_overrides, 'override')}, whose rule or evidence changed")
        rows += _under("Lapsed", [total, *lapsed], evaluation.lapsed_overrides + 1)
    return [Text(f"Since evaluation {evaluation.number - 1}", "bold"), *labelled(rows, width, "  ")]


def _lapsed(lapsed: LapsedOverride) -> str:
    judgment, word = lapsed.judgment, judgment_word(lapsed.judgment)
    return f"{short(lapsed.attempt_id)} {judgment.criterion_id}: {word} by {judgment.evaluator}"
