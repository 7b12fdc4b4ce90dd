"""Finds a judge's quotations in the text that they came from."""

from collections.abc import Iterable
from itertools import groupby

from evalfacts.rules.promotion import bare_quote, exchange_at
from evalfacts.v1.executor_pb2 import Attempt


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


def turn_with(attempt: Attempt, evidence: str) -> str:
    """The anchor of the agent's first turn that holds the evidence, if one does."""
    turns = {
        f"turn-{at}": turn.content for at, turn in enumerate(attempt.messages) if turn.role == "assistant"
    }
    if not attempt.whole_conversation:
        turns = {"answer": attempt.reply.answer, **turns}
    quote = bare_quote(evidence).casefold()
    return next((anchor for anchor, text in turns.items() if quote and quote in text.casefold()), "")


def excerpt(attempt: Attempt, evidence: str) -> tuple[str, str]:
    """A question and its answer: where the evidence is, or else the first. The last is mostly a goodbye."""
    if not turn_with(attempt, evidence):
        evidence = next((t.content for t in attempt.messages if t.role == "assistant" and t.content), "")
    before, answer = exchange_at(attempt, evidence)
    return before[-1].content if before else "", answer
