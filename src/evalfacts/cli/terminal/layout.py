"""Text made safe for a terminal, and laid out by the cells that it takes up there."""

import re
from collections.abc import Collection, Mapping, Sequence

from rich.console import Console
from rich.text import Text

# Control characters other than tab and newline, line separators, bidirectional overrides and lone surrogates.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# Rich asks for a console to wrap with, and only looks up styles in it.
_STYLES = Console()
# A longer line is left for the terminal to wrap, since wrapping megabytes takes seconds.
_WRAP_CHARS = 20_000


def block(text: str, style: str = "") -> Text:
    """Anyone's text, with its lines kept and its control characters spelled out."""
    text = _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))
    return Text(text.replace("\t", "    "), style)


def line(text: str, style: str = "", cells: int = 1000) -> Text:
    """Anyone's text on one line of at most so many cells."""
    return clip(block(" ".join(text[: 8 * cells].split()), style), cells)


def clip(text: Text, cells: int) -> Text:
    text.truncate(max(cells, 1), overflow="ellipsis")
    return text


def hang(head: Text | str, body: Text, width: int) -> list[Text]:
    """The body wrapped beside the head, with its later lines indented to match."""
    head = Text(head) if isinstance(head, str) else head
    if len(body) > _WRAP_CHARS:
        parts = body.split(allow_blank=True)
    else:
        parts = body.wrap(_STYLES, max(width - head.cell_len, 10))
    indent = " " * head.cell_len
    lines = [Text.assemble(indent if index else head, part) for index, part in enumerate(parts)]
    for each in lines:
        each.rstrip()
    return lines


def labelled(rows: Sequence[tuple[str, Text]], width: int, indent: str = "") -> list[Text]:
    """Values in a column beside their labels. A row with no label continues the one above."""
    labels = [line(label, "dim", 24) for label, _ in rows]
    cells = max((label.cell_len for label in labels), default=0) + 2
    return [
        wrapped
        for label, (_, value) in zip(labels, rows, strict=True)
        for wrapped in hang(Text.assemble(indent, pad(label, cells)), value, width)
    ]


def grouped(groups: Mapping[str, Sequence[Text]]) -> list[tuple[str, Text]]:
    """Rows for `labelled`, in which a group's first has its label."""
    return [("" if at else label, row) for label, rows in groups.items() for at, row in enumerate(rows)]


def and_more(hidden: int, indent: str = "") -> list[Text]:
    """Ends a list, if it was cut short."""
    return [Text(f"{indent}and {hidden:,} more", "dim")] if hidden > 0 else []


def headings(*names: str) -> list[Text]:
    return [Text(name, "dim") for name in names]


def titled(title: str, lines: Sequence[Text]) -> list[Text]:
    """Nothing, if there are no lines."""
    return [Text(title, "bold"), *lines] if lines else []


def next_line(command: str) -> Text:
    return Text.assemble(("Next  ", "dim"), (command, "bold"))


def pad(text: Text, cells: int, *, left: bool = False) -> Text:
    space = " " * (cells - text.cell_len)
    return Text.assemble(space, text) if left else Text.assemble(text, space)


def columns(rows: Sequence[Sequence[Text]], *, right: Collection[int] = (), indent: str = "") -> list[Text]:
    """Rows with their cells lined up. The columns in `right` are aligned as numbers are."""
    widths = [max(cell.cell_len for cell in column) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = [pad(cell, widths[at], left=at in right) for at, cell in enumerate(row) if widths[at]]
        lines.append(Text.assemble(indent, Text("  ").join(cells)))
        lines[-1].rstrip()
    return lines


def paragraphs(*sections: Sequence[Text]) -> list[Text]:
    """The sections that are not empty, with a blank line between each two."""
    return [each for section in sections if section for each in (Text(), *section)][1:]
