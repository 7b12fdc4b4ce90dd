"""`contains` and its kin: whether the text holds some words."""

from bisect import bisect
from collections.abc import Callable
from itertools import accumulate

from evalfacts.rules.text import to_text
from evalfacts_judge.checkers.checker import BadCheck, Checker, Operand, Reading
from evalfacts_judge.decision import Decision, decided, quoted

_CONTEXT_CHARS = 40


def _one(operand: Operand) -> list[str]:
    if not (text := operand.text()):
        raise BadCheck("the text to look for is empty")
    return [text]


def _many(operand: Operand) -> list[str]:
    items = operand.json()
    texts = [to_text(item) for item in items] if isinstance(items, list) else []
    if not texts or not all(texts):
        raise BadCheck("expected a list of texts, none of them empty")
    return texts


def _around(text: str, start: int, end: int) -> str:
    """A match with the whole words near it, and an ellipsis where the text goes on."""
    before, after = text[max(0, start - _CONTEXT_CHARS) : start], text[end : end + _CONTEXT_CHARS]
    if start > _CONTEXT_CHARS:
        before = "…" + before.split(" ", 1)[-1]
    if end + _CONTEXT_CHARS < len(text):
        after = after.rsplit(" ", 1)[0] + "…"
    return before + text[start:end] + after


def _checker(
    parse: Callable[[Operand], list[str]],
    *,
    enough: Callable[[list[bool]], bool] = all,
    fold: Callable[[str], str] = str,
    forbidden: bool = False,
) -> Checker[list[str]]:
    def decide(wanted: list[str], reading: Reading) -> Decision:
        text = fold(reading.text)
        found = [fold(item) in text for item in wanted]
        if not enough(found):
            missing = ", ".join(quoted(item) for item, there in zip(wanted, found, strict=True) if not there)
            return decided(forbidden, f"{reading.name} does not contain {missing}.")
        item = wanted[found.index(True)]
        start = text.find(fold(item))
        if len(text) != len(reading.text):  # Folding lengthens some letters, as ß to ss.
            start = bisect(list(accumulate(map(len, map(fold, reading.text)))), start)
        around = _around(reading.text, start, start + len(item))
        present = ", ".join(quoted(item) for item, there in zip(wanted, found, strict=True) if there)
        return decided(not forbidden, f"{reading.name} contains {present}.", around)

    return Checker(1, parse, decide, every_turn=forbidden)


CONTAINS = _checker(_one)
NOT_CONTAINS = _checker(_one, forbidden=True)
ICONTAINS = _checker(_one, fold=str.casefold)
NOT_ICONTAINS = _checker(_one, fold=str.casefold, forbidden=True)
CONTAINS_ANY = _checker(_many, enough=any)
CONTAINS_ALL = _checker(_many)
NOT_CONTAINS_ANY = _checker(_many, enough=any, forbidden=True)
ICONTAINS_ANY = _checker(_many, enough=any, fold=str.casefold)
ICONTAINS_ALL = _checker(_many, fold=str.casefold)
NOT_ICONTAINS_ANY = _checker(_many, enough=any, fold=str.casefold, forbidden=True)
