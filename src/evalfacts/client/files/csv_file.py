"""CSV and TSV, with any of the usual separators."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

from evalfacts import limits
from evalfacts.client.files.grid import HEAD_ROWS, GridRow, filled, find_header, matches, named_rows
from evalfacts.client.files.text import open_text
from evalfacts.errors import Refused, invalid

_SEP_LINE = re.compile(r'"?sep=([^\w"\r\n])"?[,;\t ]*\s*', re.IGNORECASE)


def csv_rows(path: Path, expected: Collection[str]) -> Iterator[tuple[int, Any]]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.ITEM_BYTES))
    name = str(path)
    with open_text(path, limits.STREAMED_FILE_BYTES, newline="") as file:
        top = list(islice(file, HEAD_ROWS))
        separators = "\t,;|" if path.suffix.lower() == ".tsv" else ",;\t|"
        if top and (stated := _SEP_LINE.fullmatch(top[0])):
            separators, top[0] = stated[1], "\n"
        # The first of equally good separators wins, so a file of one column keeps its usual one.
        headers = {separator: _header(top, separator, expected) for separator in separators}
        separator = max(
            headers, key=lambda key: (matches(headers[key][1], expected), filled(headers[key][1]))
        )
        header_line, titles = headers[separator]
        spaced = len(titles) > 1 and all(title.startswith(" ") for title in titles[1:])
        # What is above the header need not be valid CSV.
        grid = _grid(name, chain(top[header_line - 1 :], file), header_line, separator, spaced, strict=True)
        header = next((row for row in grid if filled(row[1])), None)
        if header:
            yield from named_rows(name, header, grid)


def _header(top: list[str], separator: str, expected: Collection[str]) -> GridRow:
    head: list[GridRow] = []
    with suppress(Refused):  # The real reading reports it.
        head.extend(_grid("", top, 1, separator, spaced=False, strict=False))
    index = find_header(head, expected)
    return (1, []) if index is None else head[index]


def _grid(
    name: str, lines: Iterable[str], first_line: int, separator: str, spaced: bool, *, strict: bool
) -> Iterator[GridRow]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=spaced, strict=strict)
    line = first_line
    try:
        for cells in reader:
            yield line, cells
            line = first_line + reader.line_num
    except csv.Error as error:
        if "field limit" in str(error):
            cause = f"a cell is past the limit of {limits.ITEM_BYTES // limits.MIB} MiB, or a quote is open"
        else:
            cause = 'broken quote: a quoted cell must end with ", and a " inside it is written twice'
        raise invalid(f"{name}:{line}", cause) from None
