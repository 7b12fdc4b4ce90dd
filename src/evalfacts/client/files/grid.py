"""From a grid of cells (CSV or XLSX) to rows with named cells."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from evalfacts.client.files.names import folded, shown, snake
from evalfacts.errors import invalid

# How many rows from the top the header is looked for.
HEAD_ROWS = 30

GridRow = tuple[int, list[str]]


def filled(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def matches(cells: Sequence[str], expected: Collection[str]) -> int:
    return len({folded(cell) for cell in cells if len(cell) < 200} & {folded(name) for name in expected})


def find_header(head: Sequence[GridRow], expected: Collection[str]) -> int | None:
    """The header's index. Rows above it are a title: narrower than it, or set off by an empty row."""
    widths = [filled(cells) for _, cells in head]
    title_width = 0
    candidates = {}
    for index, (_, cells) in enumerate(head):
        if widths[index] > title_width and (count := matches(cells, expected)):
            candidates[index] = count
        title_width = max(title_width, widths[index]) if widths[index] else 0
    if candidates:
        return max(candidates, key=candidates.__getitem__)
    used = [index for index, width in enumerate(widths) if width]
    return next((index for index in used if widths[index] > 1), used[0] if used else None)


def named_rows(name: str, header: GridRow, body: Iterator[GridRow]) -> Iterator[tuple[int, Any]]:
    """Each row that is not empty as a dict, or as a ValueError if it does not fit the header."""
    line, titles = header
    width = max(index for index, title in enumerate(titles) if title.strip()) + 1
    names = [snake(title) or f"column_{index + 1}" for index, title in enumerate(titles[:width])]
    untitled = [names[index] for index in range(width) if not titles[index].strip()]
    seen: set[str] = set()
    for column in names:
        if folded(column) in seen:
            raise invalid(f"{name}:{line}", f"two columns are named {shown(column)}")
        seen.add(folded(column))
    for line, cells in body:
        if not "".join(cells).strip():
            continue
        if len(cells) < width:
            yield line, ValueError(f"it has fewer cells than the header's {width}")
        elif len(cells) > width and filled(cells[width:]):
            cause = "name the column, or put text that holds the separator in quotes"
            yield line, ValueError(f"it has more cells than the header's {width}; {cause}")
        elif cells == titles:
            yield line, ValueError("it repeats the header")
        else:
            row = dict(zip(names, cells, strict=False))
            for column in untitled:
                if not row[column]:
                    del row[column]
            yield line, row
