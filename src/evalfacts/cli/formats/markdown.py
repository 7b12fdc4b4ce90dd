"""Markdown for a pull request, in which anyone's text stays text."""

import re
from collections.abc import Iterable, Sequence

from evalfacts.cli.terminal.layout import line

# GitHub takes 65,536 characters in a comment.
COMMENT_BYTES = 60_000


def code(text: str, cells: int = 400) -> str:
    """Only in a code span can text not link, mention or format."""
    if not (text := line(text, cells=cells).plain):
        return ""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def table(headings: Sequence[str], rows: Sequence[Iterable[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows] if rows else []
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |" for cells in lines)


def and_more(hidden: int) -> str:
    return f"And {hidden:,} more." * (hidden > 0)


def fitted(markdown: str) -> str:
    """Cut between lines, since no code span runs over one."""
    if len(data := markdown.encode()) <= COMMENT_BYTES:
        return markdown
    return data[: data.rindex(b"\n", 0, COMMENT_BYTES)].decode() + "\n\nThe rest does not fit in a comment."
