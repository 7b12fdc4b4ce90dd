"""Verdicts that changed, as a terminal and as JSON show them."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich.text import Text

from evalfacts.cli.layout import columns, line
from evalfacts.cli.words import coloured, result_word, short
from evalfacts.v1.changes_pb2 import Flip
from evalfacts.v1.results_pb2 import Result

_SHOWN = 3


def moved(previous: Result.ValueType, result: Result.ValueType) -> Text:
    if previous == result:
        return Text.assemble("still ", coloured(result))
    return Text.assemble(coloured(previous), " → ", coloured(result))


def flip_rows(label: str, flips: Sequence[Flip], total: int) -> list[tuple[str, Text]]:
    """The first few of `total` flips, for `labelled`."""
    table = [
        [moved(flip.previous, flip.result), Text(short(flip.attempt_id), "dim"), line(flip.case_id, cells=32)]
        for flip in flips[:_SHOWN]
    ]
    rows = columns(table) or [Text("no verdict changed", "dim")]
    rows += [Text(f"and {total - len(table):,} more", "dim")] * (total > len(table))
    return [("" if at else label, row) for at, row in enumerate(rows)]


def flips_document(flips: Iterable[Flip]) -> list[dict[str, Any]]:
    return [
        {
            **({"attempt_id": flip.attempt_id} if flip.attempt_id else {}),
            "case_id": flip.case_id,
            "previous_result": result_word(flip.previous),
            "result": result_word(flip.result),
        }
        for flip in flips
    ]
