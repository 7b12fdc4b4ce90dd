"""Finds a judge's quotations in the text that they came from."""

from collections.abc import Iterable
from itertools import groupby

from evalfacts.rules.promotion import bare_quote


def marked(text: str, quotes: Iterable[str]) -> list[tuple[str, bool]]:
    """The text in pieces, each with whether it is quoted. A quotation marks its first occurrence."""
    # Folding can change a text's length, and the places found in it would then be wrong.
    fold = str.casefold if len(text.casefold()) == len(text) else str
    folded, quoted = fold(text), bytearray(len(text))
    for quote in (fold(bare_quote(each)) for each in quotes):
        if (start := folded.find(quote)) >= 0:
            quoted[start : start + len(quote)] = b"\1" * len(quote)
    pieces, at = [], 0
    for is_quoted, run in groupby(quoted):
        start, at = at, at + len(list(run))
        pieces.append((text[start:at], bool(is_quoted)))
    return pieces
