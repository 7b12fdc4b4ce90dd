"""Writes CSV that a spreadsheet shows as it is, and saves unchanged."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import TextIO

# Excel reads a file as UTF-8 only if it starts with a byte order mark.
ENCODING = "utf-8-sig"
CELL_CHARS = 32_000

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
# What a spreadsheet takes for a formula, a number, a date or a truth value, behind any guards of its own.
_NOT_TEXT = re.compile(
    r"'*+\s*+([=+\-@＝＋－＠]"
    rf"|([\d\s.,:/%$€£¥()年月日-]++(e[+-]?\d+|[ap]m)?|true|false|[\d/ -]*+{_MONTH}[\d,./ -]*+)\s*+\Z)",
    re.IGNORECASE,
)


def guarded(text: str) -> str:
    return f"'{text}" if _NOT_TEXT.match(text) else text


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _NOT_TEXT.match(cell) else cell


def write_rows(file: TextIO, rows: Iterable[Sequence[str | float]]) -> None:
    """The file is opened with ENCODING and `newline=""`. Text past a cell's limit loses its middle."""
    csv.writer(file, quoting=csv.QUOTE_ALL).writerows(map(_cell, row) for row in rows)


def _cell(value: str | float) -> str | float:
    if not isinstance(value, str):
        return value
    # The limit is in UTF-16 units, and a character takes at most two.
    if len(value.encode("utf-16-le")) > 2 * CELL_CHARS:
        kept = CELL_CHARS // 4
        value = f"{value[:kept]}\n[… {len(value) - 2 * kept:,} characters left out …]\n{value[-kept:]}"
    return guarded(value)
